"""Serves a model over HTTP."""

import dataclasses

from wwm_tf.errors import check_installed
from wwm_tf.options import option
from wwm_tf.serving.options import PredictionOptions
from wwm_tf.serving.server import KEY_VARIABLE


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options(PredictionOptions):
    host: str = option(
        "127.0.0.1",
        f"The address to listen on. Any that other machines can reach, such as 0.0.0.0, needs an API key in the "
        f"environment variable {KEY_VARIABLE}.",
    )
    port: int = option(8000, "The port. With 0, a free one is chosen.", least=0, most=65535)


def run(options: Options) -> None:
    check_installed("wwm-tf serve", "serve", "fastapi", "uvicorn")
    from wwm_tf.serving.server.listening import serve

    serve(options, options.host, options.port)
