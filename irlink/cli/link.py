"""Link modules into one, check that they agree, and lower their device calls."""

from __future__ import annotations

import argparse

from irlink import driver
from irlink.support import output, workers
from irlink.support.options import ENGINES
from irlink.support.timing import phase

from .shared import add_link_flags, add_output_flags, options_from, wants_bitcode
from .tuning import keep_until_exit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--engine",
        choices=ENGINES,
        default="text",
        help="splice the text (the default), or merge with LLVM's linker",
    )
    add_output_flags(parser)
    add_link_flags(parser)


def run(args: argparse.Namespace) -> int:
    options = options_from(args)
    if wants_bitcode(args):
        from irlink.llvm import judge

        module = driver.link(args.inputs, options)
        with phase("write"):
            output.write(args.output, [judge.to_bitcode(module)])
    else:
        with output.drafting(args.output) as offer:
            keep_until_exit(driver.link_to_text(args.inputs, options, offer))
            workers.dismiss()
    return 0
