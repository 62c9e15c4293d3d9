"""The bodies of requests and answers, and the limits on what a request may hold."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import pydantic
from fastapi import HTTPException

from wwm_tf.errors import UserError
from wwm_tf.readers.columns import ColumnOptions
from wwm_tf.readers.data_file import DataFile
from wwm_tf.serving.json_methods import JsonMethod

MAX_INPUTS = 2048  # As in OpenAI's API.
MAX_KEYS = 100  # Different keys in all of a request's inputs. Each is a column of the table that they are read as.
MAX_CHARACTERS = 100_000  # In all the texts of one input.
MAX_READ_CHARACTERS = 5_000_000  # In a request. Within the body's limit, only multiple choice can reach it.


class PredictionRequest(pydantic.BaseModel, extra="forbid"):
    inputs: list[str | dict[str, Any]] = pydantic.Field(
        description="Each is a text, or an object such as a line of JSON for wwm-tf predict.",
        examples=[["房间很干净", {"id": 7, "text": "服务太差了"}]],
    )


class Predictions(pydantic.BaseModel):
    results: list[dict[str, Any]] = pydantic.Field(description="What wwm-tf predict writes for each input.")


class EmbeddingRequest(pydantic.BaseModel):
    input: str | list[str] = pydantic.Field(description="Texts. Lists of token ids are not supported.")
    model: str = pydantic.Field("wwm_tf", description="Any name. The server has one model.")
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: int | None = pydantic.Field(None, description="If it is given, it must be the model's own size.")


def parsed[Body: pydantic.BaseModel](kind: type[Body], content: bytearray) -> Body:
    """The body is read as JSON whatever its Content-Type says, because curl's default names another."""
    try:
        return kind.model_validate(json.loads(content.decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise UserError("The body is not UTF-8.") from None
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        if not (name := next(iter(first["loc"]), "")):
            raise UserError("The body must be a JSON object.") from None
        field = kind.model_fields.get(str(name))
        advice = f" {field.description}" if field and field.description else ""
        raise UserError(f'"{name}": {first["msg"]}.{advice}') from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"The body is not valid JSON: {error}.") from None


def check_sizes(inputs: Sequence[Any]) -> None:
    if len(inputs) > MAX_INPUTS:
        raise HTTPException(413, f"{len(inputs):,} inputs are over the limit of {MAX_INPUTS:,}. Split the request.")
    if len({key for item in inputs if isinstance(item, dict) for key in item}) > MAX_KEYS:
        raise HTTPException(
            413, f"The inputs have over {MAX_KEYS} different keys. Send only those that the model reads."
        )
    for number, item in enumerate(inputs, 1):
        if sum(map(len, _texts_in(item))) > MAX_CHARACTERS:
            raise HTTPException(413, f"Input {number} is over the limit of {MAX_CHARACTERS:,} characters. Split it.")


def _texts_in(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        if isinstance(value := waiting.pop(), dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str):
            yield value


def examples_of(inputs: Sequence[Any], method: JsonMethod) -> list[Any]:
    """Reads the inputs with the reader of `wwm-tf predict`, so that both take the same objects."""
    check_sizes(inputs)
    file = DataFile.of_rows("inputs", ({"text": item} if isinstance(item, str) else item for item in inputs))
    try:
        return list(_within_limit(method.each_input(file, ColumnOptions(), MAX_INPUTS))) if inputs else []
    except RecursionError:
        raise UserError("An input is nested too deeply.") from None
    except UserError as error:  # Its advice is about files and flags.
        keys = " and ".join(f'"{key}"' for key in usual_keys(method))
        usual = f"an object with {keys}" if " and " in keys else f"a text, or an object with {keys}"
        raise UserError(f"{str(error).partition('. ')[0].rstrip('.')}. Each input is {usual}.") from None


def _within_limit(examples: Iterator[Any]) -> Iterator[Any]:
    size = 0
    for example in examples:
        if (size := size + characters_of(example)) > MAX_READ_CHARACTERS:
            limit = f"{MAX_READ_CHARACTERS:,} characters"
            raise HTTPException(413, f"With its context for each choice, the request is over the limit of {limit}.")
        yield example


def characters_of(example: Any) -> int:
    """Returns how much the model reads for an example. It reads a context again for each choice."""
    shared = sum(len(getattr(example, name, None) or "") for name in ("text", "text_b", "passage"))
    return sum(shared + len(choice) for choice in getattr(example, "choices", [""]))


def usual_keys(method: JsonMethod) -> list[str]:
    if "question" in method.text_keys:
        return list(dict.fromkeys([*method.text_keys, "context"]))
    return ["text", "text_b"] if method.takes_pairs else ["text"]
