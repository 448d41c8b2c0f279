"""The `regluon` command."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from mxnet._cli import bench, check, compile, convert, explain, inspect, quantize, run
from mxnet._explain.text import printable
from mxnet.base import MXNetError
from regluon import __version__

_COMMANDS = {
    module.__name__.rpartition(".")[2]: module
    for module in (run, inspect, explain, bench, compile, convert, quantize, check)
}
"""Each has `add_arguments(parser)`, and `execute(options)`, which returns a Report."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)} (see {self.prog} --help)\n")


def _add_model_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="a folder, a checkpoint prefix, or a symbol or .params file")
    command.add_argument("--epoch", type=int, help="which checkpoint to take the weights from (default: the last)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="regluon", description="Run, examine, time and convert MXNet models, and check programs.")
    parser.add_argument("--version", action="version", version=f"regluon {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        if module is not check:
            _add_model_arguments(command)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="report as JSON")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        report = _COMMANDS[options.command].execute(options)
        print(
            json.dumps(report.facts, indent=2) if options.json else "\n".join(map(printable, report.lines)), flush=True
        )
        if report.fault:
            raise MXNetError(report.fault)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough. Python would flush once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (MXNetError, OSError, ImportError, MemoryError) as error:
        message = " ".join(str(error).split()) or type(error).__name__
        print(f"regluon {options.command}: {printable(message)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
