"""Parses the command line, prints the report and chooses the exit code."""

import argparse
import contextlib
import io
import json
import logging
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import feedline
from feedline.cli import bench, check, info, preview, proxy
from feedline.cli.output import write
from feedline.printable import printable

_COMMANDS = {"check": check, "bench": bench, "preview": preview, "proxy": proxy, "info": info}
_EXIT_CODES = (
    "Exit codes: 0 all is well; 1 some data is bad; 2 the command could not be carried out."
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))  # it quotes arguments, which a shell's * takes from files


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # it may be closed, or replaced
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _Parser(prog="feedline", description=feedline.__doc__, epilog=_EXIT_CODES)
    parser.add_argument("--version", action="version", version=feedline.__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, epilog=_EXIT_CODES
        )
        command.add_argument("--json", action="store_true", help="print the report as JSON")
        module.add_arguments(command)
    options = parser.parse_args(arguments)
    module = _COMMANDS[options.command]
    log = logging.getLogger("feedline")
    level = log.level
    log.setLevel(logging.ERROR)  # the report lists the bad files
    try:
        # What the user's code prints is no report.
        with contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            report = module.run(options)
    except KeyboardInterrupt:
        return 130
    except (Exception, SystemExit) as error:  # a dataset's exit(0) must not pass for 0 bad
        message = _message_of(error)
        write(sys.stderr, printable(f"feedline {options.command}: {message}"))
        if options.json:
            write(sys.stdout, json.dumps({"error": message}))
        return 2
    finally:
        log.setLevel(level)
    if options.json:
        write(sys.stdout, json.dumps(report, indent=2))
    else:
        write(sys.stdout, "\n".join(map(printable, module.describe(report))))
    return 1 if report.get("bad") else 0


def _show_warning(
    message: object, category: type, filename: str, lineno: int, file: Any = None, line: Any = None
) -> None:
    """The user's code and other libraries quote names too."""
    write(sys.stderr, printable(f"{filename}:{lineno}: {category.__name__}: {message}"))


def _message_of(error: BaseException) -> str:
    """The user's code can raise anything, and a KeyError says little without its type."""
    is_worded = isinstance(error, (OSError, ValueError, ImportError, RuntimeError))
    text = str(error) if is_worded else f"{type(error).__name__}: {error}"
    return "; ".join([text, *getattr(error, "__notes__", ())])
