"""Show or clear the cache. IRLINK_CACHE_DIR moves it, and IRLINK_CACHE_LIMIT_MB bounds it."""

from __future__ import annotations

import argparse

from irlink.support.cache import Cache, limit_bytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("info", "clear"))


def run(args: argparse.Namespace) -> int:
    cache = Cache()
    before = cache.usage()
    if args.action == "clear":
        cache.clear()
        left = cache.usage()
        freed = (before.bytes - left.bytes) / 2**20
        print(f"removed {before.entries - left.entries} entries, {freed:.1f} MB")
        return int(left.entries > 0)
    print(f"directory: {cache.directory}")
    print(f"entries:   {before.entries}")
    print(f"size:      {before.bytes / 2**20:.1f} MB of at most {limit_bytes() >> 20} MB")
    if not cache.enabled:
        print("not in use: it can't be made, or others have access to its entries")
    return 0
