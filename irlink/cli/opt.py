"""Run passes on one module. What they do not touch keeps its bytes."""

from __future__ import annotations

import argparse
import difflib
import os
from collections.abc import Iterator

from irlink import driver
from irlink.ir.syntax import lexer
from irlink.llvm import judge
from irlink.support import output
from irlink.transforms.llvm_passes import llvm_passes
from irlink.transforms.pipeline import builtin_passes

from .shared import add_output_flags, add_pass_flags, options_from, wants_bitcode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", nargs="?", metavar="INPUT", help="text or bitcode; '-' is standard input"
    )
    parser.add_argument("--list", action="store_true", help="list the passes and their options")
    parser.add_argument("--diff", action="store_true", help="write what changed, not the module")
    add_output_flags(parser)
    add_pass_flags(parser)
    add = parser.add_argument_group("as in LLVM's opt").add_argument
    add("-passes", dest="pipeline", default="", metavar="PIPELINE", help="the same as -p")
    add("-O", dest="level", choices=tuple("0123sz"), help="-O2 is -p 'default<O2>'")
    add("-disable-verify", dest="verify", action="store_false", help="the same as --no-verify")
    add("-disable-output", action="store_true", help="write no module")


def _listing() -> Iterator[str]:
    for _, kind in sorted(builtin_passes().items()):
        yield f"{kind.usage()}\n    {kind.summary()}\n"


def _llvms_listing() -> Iterator[str]:
    for kind, usages in llvm_passes().items():
        yield f"\nLLVM's {kind} passes:\n"
        yield from (f"    {usage}\n" for usage in sorted(usages))


def _difference(before: str, after: str, name: str) -> Iterator[str]:
    old, new = (lexer.clean(text).splitlines(keepends=True) for text in (before, after))
    return difflib.unified_diff(old, new, name, name)


def run(args: argparse.Namespace) -> int:
    if args.list:
        output.write(None, map(lexer.encode, _listing()))
        output.write(None, map(lexer.encode, _llvms_listing()))
        return 0
    if args.level is not None:
        if args.pipeline:
            args.usage_error(f"give -O or a pipeline; it may hold 'default<O{args.level}>'")
        args.pipeline = f"default<O{args.level}>"
    if args.input is None:
        if not args.pipeline or os.isatty(0):
            args.usage_error("give an INPUT, or --list")
        args.input = "-"
    if not args.pipeline and args.for_llvm is None:
        args.usage_error("give a pipeline with -p; 'irlink opt --list' shows the passes")
    options, as_bitcode = options_from(args), wants_bitcode(args)
    passes = driver.passes_without_link(options)
    module = driver.read_one(args.input, options)
    before = str(module)
    module = driver.transform(module, passes, options)
    if args.diff:
        output.write(args.output, map(lexer.encode, _difference(before, str(module), module.name)))
    elif not args.disable_output:
        output.write(args.output, [judge.to_bitcode(module) if as_bitcode else bytes(module)])
    return 0
