"""Link modules into one, check that they agree, and lower their device calls."""

from __future__ import annotations

import argparse

from irlink import driver
from irlink.support import output, workers
from irlink.support.options import ENGINES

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
    parser.set_defaults(fits_qir=True)


def run(args: argparse.Namespace) -> int:
    options, as_text = options_from(args), not wants_bitcode(args)
    with output.drafting(args.output) as offer:
        keep_until_exit(driver.link_to_file(args.inputs, options, offer, as_text))
        workers.dismiss()
    return 0
