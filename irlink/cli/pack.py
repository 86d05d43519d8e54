"""Link modules into a kernel executable, in the format of IREE's LLVM JIT. Nothing is run."""

from __future__ import annotations

import argparse

from irlink import driver
from irlink.jit.kernels.container import Container, encode
from irlink.jit.kernels.contents import entry_point_faults
from irlink.support import output
from irlink.support.diagnostics import checkpoint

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
    parser.set_defaults(writes_ir=False)


def run(args: argparse.Namespace) -> int:
    options = options_from(args, roots=args.entry, native=True, verify_output=True)
    module = driver.link(args.inputs, options)
    checkpoint(entry_point_faults(module, args.entry))
    output.write(args.output, [encode(Container(args.entry, bytes(module)))])
    return 0
