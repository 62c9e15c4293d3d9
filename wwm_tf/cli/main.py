"""The wwm-tf command, and what every command shares: help, messages, and one-line errors."""

import contextlib
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

from wwm_tf import startup
from wwm_tf.cli.dispatch import command_named, dispatch
from wwm_tf.errors import FlagError, UserError, first_line


def main(command: str | None = None) -> None:
    """A script names its command; wwm-tf takes it from the first argument."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Then it cleans up as Ctrl-C does.
    arguments = [command, *sys.argv[1:]] if command else sys.argv[1:]
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")  # Otherwise TensorFlow also imports Keras 3, which is not used.
    with contextlib.suppress(FlagError, IndexError):
        if not getattr(command_named(arguments[0]), "USES_GPUS", True):
            os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # Otherwise it would take memory from a running job.
    startup.freezes_modules = True
    sys.exit(run(arguments, f"{command}.py" if command else None))


def run(arguments: Sequence[str], program: str | None = None) -> int:
    """Runs a command line, and returns its exit status."""
    logger = logging.getLogger("wwm_tf")
    logger.handlers, logger.propagate = [startup.Messages()], False
    logger.setLevel(logging.INFO)
    try:
        dispatch(arguments, program)
    except UserError as error:
        return _fail(str(error), status=2 if isinstance(error, FlagError) else 1)
    except KeyboardInterrupt:
        return _fail("Interrupted.", status=130)
    except BrokenPipeError:  # The reader, such as head, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else first_line(error))
    except MemoryError:
        return _fail("Out of memory.")
    except Exception as error:
        if not (message := _explain_tensorflow(error)):
            raise
        return _fail(message)
    return 0


def _fail(message: str, status: int = 1) -> int:
    print(f"error: {message}".replace("\n", " "), file=sys.stderr)
    return status


def _explain_tensorflow(error: Exception) -> str | None:
    """Returns a message for a failure that the user's files or machine caused. Any other error is a bug."""
    if not (tf := sys.modules.get("tensorflow")) or not isinstance(error, tf.errors.OpError):
        return None
    cause = next((line for line in reversed(error.message.splitlines()) if line[:1].strip()), "")
    cause = cause.split("}} ")[-1].split(" [Op:")[0]
    if isinstance(error, tf.errors.ResourceExhaustedError) and "OOM" in error.message:
        return "Out of memory. Unless the model itself is too large, a higher --gradient_accumulation_steps helps."
    kinds = ("ResourceExhausted", "NotFound", "PermissionDenied", "Unavailable", "DataLoss", "Unimplemented")
    return cause if type(error).__name__.removesuffix("Error") in kinds else None
