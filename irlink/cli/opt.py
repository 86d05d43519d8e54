"""Run passes on one module. What they do not touch keeps its bytes."""

from __future__ import annotations

import argparse
import difflib
from collections.abc import Iterator

from irlink import driver
from irlink.ir.syntax import lexer
from irlink.llvm import judge
from irlink.support import output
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


def _listing() -> Iterator[str]:
    for _, kind in sorted(builtin_passes().items()):
        yield f"{kind.usage()}\n    {kind.summary()}\n"


def _difference(before: str, after: str, name: str) -> Iterator[str]:
    old, new = (lexer.clean(text).splitlines(keepends=True) for text in (before, after))
    return difflib.unified_diff(old, new, name, name)


def run(args: argparse.Namespace) -> int:
    if args.list:
        output.write(None, map(lexer.encode, _listing()))
        return 0
    if args.input is None:
        args.usage_error("give an INPUT, or --list")
    if not args.pipeline and args.for_llvm is None:
        args.usage_error("give a pipeline with -p; 'irlink opt --list' shows the passes")
    options, as_bitcode = options_from(args), wants_bitcode(args)
    passes = driver.passes_for(options, False)
    module = driver.read_one(args.input, options)
    before = str(module)
    module = driver.transform(module, passes, options)
    if args.diff:
        output.write(args.output, map(lexer.encode, _difference(before, str(module), module.name)))
    else:
        output.write(args.output, [judge.to_bitcode(module) if as_bitcode else bytes(module)])
    return 0
