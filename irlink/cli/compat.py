"""Say whether a program behaves the same ahead of time and in the JIT: exit status 0 is yes, and 1
is no. This executes the input several times, and is no sandbox."""

from __future__ import annotations

import argparse
import json

from irlink.jit.aot.processors import Request
from irlink.jit.compat.compare import DEFAULT_SECONDS, compare
from irlink.support import output

from . import BAD_INPUT
from .build import add_native_flags
from .native_flags import sort_inputs
from .shared import add_link_flags, options_from


def _seconds(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number above 0")
    return float(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Arguments after '--' go to the program."
    parser.set_defaults(program_arguments=[])
    group = parser.add_argument_group("comparing")
    add = group.add_argument
    add("--entry", metavar="NAME", help="call this with generated arguments, instead of main")
    add("--json", action="store_true", help="print the findings as JSON")
    add(
        "--timeout",
        type=_seconds,
        default=DEFAULT_SECONDS,
        metavar="SECONDS",
        help="the time limit of each run (default: %(default)g)",
    )
    add_native_flags(group)
    add_link_flags(parser)


def run(args: argparse.Namespace) -> int:
    sort_inputs(args)
    report = compare(
        args.inputs,
        options_from(args),
        entry=args.entry,
        libraries=args.load,
        level=args.level,
        request=Request(cpu=args.cpu, features=args.features),
        arguments=args.program_arguments,
        seconds=args.timeout,
    )
    text = json.dumps(report.as_json(), indent=2) if args.json else str(report)
    output.write(None, [f"{text}\n".encode()])
    return BAD_INPUT if report.findings else 0
