"""Print a script with which a shell completes irlink's commands, flags and file names."""

from __future__ import annotations

import argparse

import shtab

from . import overview

_PATHS = {
    "FILE": shtab.FILE,
    "OUT": shtab.FILE,
    "LIB": shtab.FILE,
    "DIR": shtab.DIRECTORY,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS)


def _mark_paths(parser: argparse.ArgumentParser) -> None:
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                _mark_paths(command)
        elif not action.choices:
            kind = _PATHS.get(str(action.metavar)) if action.option_strings else shtab.FILE
            if kind:
                vars(action)["complete"] = kind


def run(args: argparse.Namespace) -> int:
    parser = overview(with_flags=True)
    _mark_paths(parser)
    print(shtab.complete(parser, args.shell))
    return 0
