"""Write an executable, a shared library or an object. $CC links it, with $LDFLAGS."""

from __future__ import annotations

import argparse

from irlink.jit.aot.build import Kind, build
from irlink.jit.aot.processors import Request

from .native_flags import add_library_flags, sort_inputs
from .shared import add_link_flags, options_from

_ASSEMBLY_SUFFIXES = (".s", ".S", ".asm", ".ptx")


def _features(text: str) -> list[str]:
    names = filter(None, map(str.strip, text.split(",")))
    return [name if name.startswith(("+", "-")) else f"+{name}" for name in names]


def add_native_flags(group: argparse._ArgumentGroup) -> None:
    """The flags that `compat` passes on to the build."""
    add = group.add_argument
    add_library_flags(group)
    add(
        "-O",
        dest="level",
        type=int,
        choices=range(4),
        help="optimise; above 0, a reached 'unreachable' no longer traps",
    )
    add("--cpu", help="such as native, x86-64-v3 or sm_80 (default: the target's baseline)")
    add(
        "--features",
        action="extend",
        type=_features,
        default=[],
        metavar="LIST",
        help="features to add to every function, or take away, such as +avx2,-fma",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(writes_ir=False)
    group = parser.add_argument_group("building")
    group.add_argument("-o", "--output", required=True, metavar="OUT", help="the file to write")
    kinds = group.add_mutually_exclusive_group()
    for flag, kind, what in (
        ("--shared", "shared", "a shared library"),
        ("-c", "object", "one object"),
        ("-S", "assembly", "assembly, as an OUT that ends in .s or .ptx does"),
    ):
        kinds.add_argument(
            flag, dest="kind", action="store_const", const=kind, help=f"write {what}"
        )
    add = group.add_argument
    add_native_flags(group)
    add("--target", metavar="TRIPLE", help="write an object or assembly for another machine")
    add_link_flags(parser)


def run(args: argparse.Namespace) -> int:
    sort_inputs(args)
    kind: Kind = args.kind or "program"
    if kind != "shared" and args.output.endswith(_ASSEMBLY_SUFFIXES):
        kind = "assembly"
    options = options_from(args)
    request = Request(args.target, args.cpu, args.features)
    build(args.inputs, args.output, options, kind, args.load, args.level, request)
    return 0
