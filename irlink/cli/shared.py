"""Flags that several commands have, and the `Options` that they make."""

from __future__ import annotations

import argparse
from typing import Any

from irlink.support.options import OLDEST_LLVM, OWN_LLVM, Options

# A build gives an object's name to bitcode too, and its next step can't read text.
_BITCODE_SUFFIXES = (".bc", ".o", ".obj")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"'{text}' is not NAME=VALUE")
    return name, value


def add_pass_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("passes").add_argument
    add(
        "-p",
        "--passes",
        dest="pipeline",
        default="",
        help="passes to run, as in 'specialize,default<O2>'",
    )
    add(
        "--device",
        action="append",
        default=[],
        metavar="GLOB",
        help="functions with such names are device functions",
    )
    add(
        "--insert-trap",
        action="store_true",
        help="give each unresolved device function a body that traps",
    )
    add = parser.add_argument_group("general").add_argument
    add("--no-cache", dest="cache", action="store_false", help="neither read nor write the cache")
    add("-j", "--jobs", type=positive, metavar="N", help="worker processes (default: one a core)")
    add("-v", "--verbose", action="store_true", help="say what is done, and what is left alone")
    add("--time", action="store_true", help="say how long each phase took")


def add_link_flags(parser: argparse.ArgumentParser) -> None:
    """The inputs and the flags of every command that links."""
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="text, bitcode, an archive, or an ELF file with embedded bitcode; "
        "'-' is standard input and @FILE a response file",
    )
    add = parser.add_argument_group("linking").add_argument
    add(
        "--only-needed",
        action="store_true",
        help="from inputs after the first, take only what is used",
    )
    add("--internalize", action="store_true", help="make what inputs after the first define local")
    add(
        "--override",
        action="append",
        default=[],
        metavar="FILE",
        help="an input whose definitions beat all others",
    )
    add("--gc", action="store_true", help="drop unused local, linkonce and declared symbols")
    add(
        "--whole-archive",
        action="append",
        default=[],
        metavar="FILE",
        help="an input archive of which every member is linked",
    )
    add(
        "-u",
        "--undefined",
        action="append",
        default=[],
        metavar="SYMBOL",
        help="take this symbol from an archive, and keep it, although nothing uses it",
    )
    add(
        "--export",
        action="append",
        default=[],
        metavar="GLOB",
        help="keep such definitions and what they need, and make all else local",
    )
    add(
        "--allow-multiple-definition",
        action="store_true",
        help="of two strong definitions, keep the first",
    )
    add(
        "--module-flag",
        dest="module_flags",
        action="append",
        type=_setting,
        default=[],
        metavar="NAME=VALUE",
        help="set a module flag in every input; with no VALUE, drop it",
    )
    add("--allow-mismatch", action="store_true", help="make ABI and target errors warnings")
    add(
        "--allow-mismatch-for",
        action="append",
        default=[],
        metavar="GLOB",
        help="make the ABI errors about symbols with such names warnings",
    )
    add(
        "--bridge-callables",
        action="store_true",
        help="adapt C++'s callables and vectors to a kernel's pairs",
    )
    add_pass_flags(parser)


def add_output_flags(parser: argparse.ArgumentParser) -> None:
    """The flags of the commands that write IR."""
    parser.set_defaults(writes_ir=True, bitcode=False)
    add = parser.add_argument_group("output").add_argument
    add(
        "-o",
        "--output",
        metavar="OUT",
        help="the file to write; .bc and .o mean bitcode (default: standard output)",
    )
    add("-S", dest="text", action="store_true", help="write text, whatever the suffix")
    add(
        "--no-verify", dest="verify", action="store_false", help="do not have LLVM check the inputs"
    )
    add("--verify-output", action="store_true", help="have LLVM check the result")
    add(
        "--for-llvm",
        type=int,
        choices=range(OLDEST_LLVM, OWN_LLVM + 1),
        metavar="N",
        help=f"write text that LLVM N reads, from {OLDEST_LLVM} on (QIR picks N by itself)",
    )


def wants_bitcode(args: argparse.Namespace) -> bool:
    is_named_so = str(args.output).lower().endswith(_BITCODE_SUFFIXES)
    wanted = not args.text and (args.bitcode or is_named_so)
    if wanted and args.for_llvm not in (None, OWN_LLVM):
        args.usage_error("--for-llvm writes only text: older LLVMs can't read this one's bitcode")
    return wanted


def options_from(args: argparse.Namespace, **more: Any) -> Options:
    given = {name: value for name, value in vars(args).items() if name in Options._fields}
    given["module_flags"] = dict(given.get("module_flags", ()))
    return Options(**given | more)
