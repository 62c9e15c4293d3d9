"""The server's routes."""

import base64
import logging
import traceback
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import numpy as np
import orjson
import pydantic
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from wwm_tf.errors import UserError
from wwm_tf.serving.json_methods import JsonMethod
from wwm_tf.serving.model import Model
from wwm_tf.serving.server import bodies
from wwm_tf.serving.server.admission import Admission
from wwm_tf.serving.server.batching import Batcher
from wwm_tf.tasks.scores import as_json

_JSON = "application/json"

_log = logging.getLogger(__name__)


def application(model: Model, method: JsonMethod, key: str) -> FastAPI:
    """With a `key`, every request that uses the model must have it."""
    # The pages of interactive docs load scripts from other sites, and telemetry could record a request's texts.
    silent: Any = dict.fromkeys(("tracing", "metrics", "logs", "operation_spans", "auto_configure"), False)
    app = FastAPI(title="wwm_tf", version="1", docs_url=None, redoc_url=None, telemetry=silent)
    admission, batcher = Admission(key), Batcher()

    def post[Body: pydantic.BaseModel](
        path: str, kind: type[Body], answer: Callable[[Body], Awaitable[str | bytes]], **docs: Any
    ) -> None:
        async def route(request: Request) -> Response:
            try:
                async with admission.body_of(request) as content:
                    return Response(await answer(bodies.parsed(kind, content)), media_type=_JSON)
            except Exception as error:
                return _refusal(request, error)

        # The body is read here and not by FastAPI, so that its size is checked first.
        body = {"required": True, "content": {"application/json": {"schema": kind.model_json_schema()}}}
        app.post(path, name=answer.__name__, description=answer.__doc__, openapi_extra={"requestBody": body}, **docs)(
            route
        )

    async def predict(body: bodies.PredictionRequest) -> str:
        """Runs the model on each input."""
        examples = bodies.examples_of(body.inputs, method)
        return as_json({"results": await batcher.run(method.results, examples, bodies.characters_of)})

    def embed(texts: Sequence[str]) -> list[tuple[np.ndarray, int]]:
        counts = map(len, model.tokenizer.tokenize_each(texts))
        return list(zip(model.embed(texts, normalize=True), counts, strict=True))

    async def embeddings(body: bodies.EmbeddingRequest) -> bytes:
        """Returns a vector of length 1 for each text, as OpenAI's API does."""
        bodies.check_sizes(texts := [body.input] if isinstance(body.input, str) else body.input)
        if not (texts and all(map(str.strip, texts))):
            raise UserError('"input" must have at least one text, and no empty one.')
        vectors, counts = zip(*await batcher.run(embed, texts, len), strict=True)
        if body.dimensions not in (None, len(vectors[0])):
            raise UserError(f'"dimensions": the model\'s vectors have {len(vectors[0])}, and cannot be shortened.')
        if body.encoding_format == "base64":
            vectors = tuple(base64.b64encode(vector.astype("<f4").tobytes()).decode() for vector in vectors)
        data = [{"object": "embedding", "index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), sum(counts))
        answer = {"object": "list", "data": data, "model": body.model, "usage": usage}
        return orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)  # It writes numbers far faster than json.

    post("/predict", bodies.PredictionRequest, predict, response_model=bodies.Predictions)
    if "embed" in model.methods:
        post("/v1/embeddings", bodies.EmbeddingRequest, embeddings)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answers once the model is ready. It needs no key."""
        return {"status": "ok", "task": method.name}

    app.add_exception_handler(HTTPException, _refusal)  # For an unknown path or method.
    return app


def _refusal(request: Request, error: Exception) -> Response:
    """Every error has the form that OpenAI's client reads."""
    if isinstance(error, UserError | ClientDisconnect):
        error = HTTPException(400, str(error))
    elif not isinstance(error, HTTPException):
        # The error's own message is left out, because it could quote a text.
        _log.error("%s in a request:\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        error = HTTPException(500, f"The server failed with {type(error).__name__}.")
    return Response(as_json({"error": {"message": error.detail}}), error.status_code, error.headers, _JSON)
