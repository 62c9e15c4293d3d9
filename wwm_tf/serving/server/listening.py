"""Opens the port, loads the model, and serves it until a signal arrives."""

import contextlib
import logging
import os
import socket

import uvicorn

from wwm_tf.errors import UserError
from wwm_tf.serving.json_methods import JsonMethod
from wwm_tf.serving.model import Model
from wwm_tf.serving.options import PredictionOptions
from wwm_tf.serving.server import KEY_VARIABLE, bodies
from wwm_tf.serving.server.admission import MAX_REQUESTS, is_loopback
from wwm_tf.serving.server.app import application
from wwm_tf.text.vocabulary import MASK

_log = logging.getLogger(__name__)


def serve(options: PredictionOptions, host: str, port: int) -> None:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key or is_loopback(host)):
        raise UserError(f"--host={host} lets other machines use the model. Set an API key in {KEY_VARIABLE} first.")
    # A port that is in use is reported before the wait for the model.
    with _bound(host, port) as listener, contextlib.ExitStack() as cleanup:
        method = JsonMethod.of(model := Model(options.model, options), options)
        for logger in map(logging.getLogger, ("wwm_tf.readers", "wwm_tf.tasks")):  # They would report on each request.
            cleanup.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        _warm_up(model, method)
        # The access log is off, because a URL's query could hold a text.
        config = uvicorn.Config(application(model, method, key), access_log=False, log_level="warning", lifespan="off")
        listener.listen(2 * MAX_REQUESTS)
        address, port = listener.getsockname()[:2]
        _log.info("Serving %s at http://%s:%d", method.name, f"[{address}]" if ":" in address else address, port)
        # After Ctrl-C or SIGTERM, uvicorn answers the requests that it has accepted, and then repeats the signal.
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _warm_up(model: Model, method: JsonMethod) -> None:
    """Otherwise one of the first requests would wait seconds for tracing."""
    model.expect_many_calls()
    text = f"好{MASK}"
    sample = {key: ["是", "否"] if key == "choices" else text for key in bodies.usual_keys(method)}
    method.results(bodies.examples_of([sample], method))
    with contextlib.suppress(UserError):  # Not every model can embed.
        model.embed(text)


def _bound(host: str, port: int) -> socket.socket:
    """Returns a socket that does not listen yet, so a client is refused until the model is ready."""
    # Without the protocol, asyncio would leave Nagle's algorithm on, which delays each answer by 40 ms.
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise UserError(f"Cannot listen on {host}, port {port}: {error.strerror}. Check --host and --port.") from None
    return listener
