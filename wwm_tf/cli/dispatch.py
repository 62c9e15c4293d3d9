"""Finds a command by its name, parses its flags and runs it."""

import importlib
import pkgutil
from collections.abc import Sequence
from typing import Any

import wwm_tf
from wwm_tf import catalog, startup
from wwm_tf.checkpoints import overwriting
from wwm_tf.cli import commands, flags
from wwm_tf.errors import FlagError

COMMANDS = tuple(module.name for module in pkgutil.iter_modules(commands.__path__))


def command_named(name: str) -> Any:
    if (plain := name.replace("-", "_")) not in COMMANDS:
        raise FlagError(f"Unknown command {name!r}. The commands are {', '.join(COMMANDS)}.")
    return importlib.import_module(f"{commands.__name__}.{plain}")


def dispatch(arguments: Sequence[str], program: str | None = None) -> None:
    name, *rest = arguments or ["--help"]
    if name == "--version":
        print(wwm_tf.__version__)
    elif flags.asks_for_help([name]):
        print(f"usage: wwm-tf COMMAND [--flag=value ...]\n\n{wwm_tf.__doc__}\n")
        for command in COMMANDS:
            print(f"  {command:26}{command_named(command).__doc__}")
        print("\nwwm-tf COMMAND --help lists a command's flags.")
    else:
        module = command_named(name)
        # The flags of a command such as compare depend on its first argument.
        kind = catalog.with_variants(module.options_for(rest) if hasattr(module, "options_for") else module.Options)
        if flags.asks_for_help(rest):
            print(flags.help_text(kind, program or f"wwm-tf {name}", module.__doc__))
            return
        options = flags.parse(kind, rest)
        overwriting.check(options)
        with startup.session():
            module.run(options)
