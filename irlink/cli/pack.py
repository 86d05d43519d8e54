"""Link modules into a kernel executable, in the format of IREE's LLVM JIT. Nothing is run."""

from __future__ import annotations

import argparse

from .. import driver, output
from ..diagnostics import checkpoint
from ..jit.executable_contents import entry_point_faults
from ..jit.executable_format import Container, encode
from .shared import add_link_flags, options_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--entry",
        action="extend",
        nargs="+",
        required=True,
        metavar="NAME",
        help="the entry points, which get their ordinals in this order",
    )
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="the file to write")
    add_link_flags(parser)


def run(args: argparse.Namespace) -> int:
    options = options_from(args, roots=args.entry, native=True, verify_output=True)
    module = driver.link(args.inputs, options)
    checkpoint(entry_point_faults(module, args.entry))
    output.write(args.output, [encode(Container(args.entry, bytes(module)))])
    return 0
