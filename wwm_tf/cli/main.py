"""The wwm-tf command, and what every command shares: help, messages, and one-line errors."""

import importlib
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence

import wwm_tf
from wwm_tf.cli import flags, overwriting
from wwm_tf.errors import UserError, first_line

COMMANDS = (
    "create_pretraining_data",
    "inspect",
    "extend_vocab",
    "run_pretraining",
    "run_classifier",
    "run_squad",
    "run_ner",
    "score",
    "extract_features",
    "fill_mask",
    "predict",
    "export",
    "convert_to_pytorch",
    "convert_to_tf",
    "demo",
)
_HELP_FLAGS = {"-h", "--help", "--helpshort", "--helpfull"}


def main(command: str | None = None) -> None:
    """A script names its command; wwm-tf takes it from the first argument."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it too unwinds and cleans up.
    arguments = sys.argv[1:]
    if command:
        sys.exit(run([command, *arguments], program=f"{command}.py"))
    sys.exit(run(arguments))


def run(arguments: Sequence[str], program: str | None = None) -> int:
    """Runs a command line, and returns its exit status."""
    _show_messages()
    try:
        dispatch(arguments, program)
    except UserError as error:
        return _fail(str(error), status=2 if isinstance(error, flags.FlagError) else 1)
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


def dispatch(arguments: Sequence[str], program: str | None = None) -> None:
    name, *rest = arguments or ["--help"]
    if name == "--version":
        print(wwm_tf.__version__)
    elif name in _HELP_FLAGS:
        print(f"usage: wwm-tf COMMAND [--flag=value ...]\n\n{wwm_tf.__doc__}\n")
        for command in COMMANDS:
            print(f"  {command:26}{importlib.import_module(f'wwm_tf.cli.{command}').__doc__}")
        print("\nwwm-tf COMMAND --help lists a command's flags.")
    elif (name := name.replace("-", "_")) not in COMMANDS:
        raise flags.FlagError(f"Unknown command {arguments[0]!r}. The commands are {', '.join(COMMANDS)}.")
    else:
        module = importlib.import_module(f"wwm_tf.cli.{name}")
        if _HELP_FLAGS & set(rest):
            print(flags.help_text(module.Flags, program or f"wwm-tf {name}", module.__doc__ or ""))
        else:
            settings = flags.parse(module.Flags, rest)
            overwriting.check(settings)
            module.run(settings)


def _fail(message: str, status: int = 1) -> int:
    print(f"error: {message}".replace("\n", " "), file=sys.stderr)
    return status


def _explain_tensorflow(error: Exception) -> str | None:
    """The failures that come from the user's files or machine. Any other is a bug, and keeps its traceback."""
    if not (tf := sys.modules.get("tensorflow")) or not isinstance(error, tf.errors.OpError):
        return None
    cause = next((line for line in reversed(error.message.splitlines()) if line[:1].strip()), "")
    cause = cause.split("}} ")[-1].split(" [Op:")[0]
    if isinstance(error, tf.errors.ResourceExhaustedError) and "OOM" in error.message:
        return "Out of memory. Unless the model itself is too large, a higher --gradient_accumulation_steps helps."
    kinds = ("ResourceExhausted", "NotFound", "PermissionDenied", "Unavailable", "DataLoss", "Unimplemented")
    return cause if type(error).__name__.removesuffix("Error") in kinds else None


class _Messages(logging.Handler):
    """Reports go to standard output and warnings to standard error, both clear of any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        import tqdm

        stream = sys.stdout if record.levelno < logging.WARNING else sys.stderr
        tqdm.tqdm.write(record.getMessage(), stream)
        stream.flush()


def _show_messages() -> None:
    logger = logging.getLogger(wwm_tf.__name__)
    logger.handlers, logger.propagate = [_Messages()], False
    logger.setLevel(logging.INFO)
