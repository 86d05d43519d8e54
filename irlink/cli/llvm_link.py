"""Link as `irlink link` does, with llvm-link's flags and defaults: the output is bitcode, every
member of an archive is linked, and device calls stay as they are. A flag has one dash or two.
The flags in $IRLINK_LLVM_LINK_FLAGS come before those of the command line."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from irlink import __version__, driver
from irlink.support import output
from irlink.support.diagnostics import Diagnostic, Error, emit, listening, remark, warning
from irlink.support.options import OWN_LLVM

from . import BAD_INPUT, BAD_USAGE, PrintAndExit, link, run_command, show
from . import entry as entry_of
from .response_files import expand, split_words
from .shared import options_from

NAME = "irlink-llvm-link"
_FLAGS_VARIABLE = "IRLINK_LLVM_LINK_FLAGS"
# These choose among LLVM's ways to the same result.
_WITHOUT_EFFECT = (
    "--disable-debug-info-type-map",
    "--disable-lazy-loading",
    "--ignore-non-bitcode",
    "--preserve-bc-uselistorder",
    "--preserve-ll-uselistorder",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("as in llvm-link").add_argument
    add("-f", dest="force", action="store_true", help="write bitcode even to a terminal")
    add("-d", dest="dump", action="store_true", help="also print the result to standard error")
    add("--disable-verify", dest="verify", action="store_false", help="the same as --no-verify")
    add("--suppress-warnings", action="store_true", help="print no warnings")
    add("--color", dest="colour", action=argparse.BooleanOptionalAction, help="colour diagnostics")
    add("--summary-index", metavar="FILE", help="promote local symbols as this ThinLTO index says")
    add(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="FUNCTION:FILE",
        help="with --summary-index, add an available_externally copy of this function",
    )
    add(*_WITHOUT_EFFECT, dest="ignored", action="store_true", help="accepted, and without effect")
    add("--help-hidden", "--help-list", "--help-list-hidden", action="help", help="as --help")
    # Build systems look for the words 'LLVM version'.
    version = f"LLVM version {OWN_LLVM}.1.0 ({NAME} {__version__})"
    add("--version", action=PrintAndExit, const=version, nargs=0, help="show the versions")
    link.add_arguments(parser)
    parser.set_defaults(bitcode=True, lowers_device_calls=False, fits_qir=False)


def _link_in_steps(args: argparse.Namespace) -> None:
    from irlink.llvm import judge

    options = options_from(args)
    if args.summary_index:
        from irlink.linker.link import checked_link
        from irlink.linker.thin_lto import promoted_inputs

        inputs = promoted_inputs(args.inputs, options, args.summary_index, args.imports)
        checked = checked_link(inputs, options)
        module = driver.finish(checked, checked.merge())
    else:
        module = driver.link(args.inputs, options)
    if args.dump:
        sys.stderr.buffer.write(b"Here's the assembly:\n" + bytes(module))
    output.write(args.output, [bytes(module) if args.text else judge.to_bitcode(module)])


def _link(args: argparse.Namespace) -> None:
    args.whole_archive = [*args.inputs, *args.override]
    if args.for_llvm is not None and not args.text:
        args.usage_error("--for-llvm needs -S: older LLVMs can't read this one's bitcode")
    if args.imports and not args.summary_index:
        emit(warning("--import has no effect without --summary-index"))
    if args.output in (None, "-") and not (args.text or args.force) and os.isatty(1):
        emit(warning("bitcode is not written to a terminal", None, "give -o FILE, -S or -f"))
        args.output = os.devnull
    for name in args.whole_archive:
        emit(remark(f"Linking in '{name}'"))
    if args.summary_index or args.dump:
        _link_in_steps(args)
    else:
        link.run(args)


def run(args: argparse.Namespace) -> int:
    shown = {"error": True, "warning": not args.suppress_warnings, "remark": args.verbose}

    def listen(diagnostic: Diagnostic) -> None:
        if shown[diagnostic.severity]:
            show(diagnostic, args.colour)

    try:
        with listening(listen):
            _link(args)
    except Error as fault:
        for diagnostic in fault.diagnostics:
            listen(diagnostic)
        return BAD_INPUT
    return 0


def _dispatch(arguments: Sequence[str]) -> int:
    response_files: list[str] = []
    preset = split_words(os.environ.get(_FLAGS_VARIABLE, ""), f"${_FLAGS_VARIABLE}")
    expanded = expand([*preset, *arguments], response_files)
    try:
        return run_command(NAME, sys.modules[__name__], expanded, [], response_files)
    except SystemExit as request:
        if request.code == BAD_USAGE:
            return BAD_INPUT  # llvm-link has one status for every failure
        raise


def entry() -> NoReturn:
    entry_of(_dispatch)
