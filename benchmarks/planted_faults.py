"""How many planted faults does a 60-second campaign of `irlink fuzz` find?

Each fault is one edit to a temporary copy of the package. The campaign is the default one, with
every property, and stops at its first finding. That finding counts only if it does not replay on
the unedited copy.
"""

from __future__ import annotations

import argparse
import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from harness import RESULTS
from workloads import ROOT


class Fault(NamedTuple):
    name: str
    what: str
    file: str  # within the installed package
    right: str
    wrong: str


class RealFault(Exception):
    """A finding that replays with no fault planted. The argument is its folder."""


INVENTED_FAULTS = [
    Fault(
        "quote-in-comment",
        "The lexer takes a quote in a comment for the start of a string",
        "ir/syntax/lexer.py",
        """not is_closed or '"' in comments or """,
        "",
    ),
    Fault(
        "call-attributes",
        "An edited call loses its attributes",
        "ir/syntax/calls.py",
        "                self.attributes,\n",
        "",
    ),
    Fault(
        "rename-in-string",
        "A rename reaches into strings",
        "linker/merge/renaming.py",
        "text = lexer.guard(text)",
        "pass",
    ),
    Fault(
        "comdat-winner",
        "The smaller copy of a `largest` comdat wins",
        "linker/resolution/comdats.py",
        "rival_size > held_size",
        "rival_size < held_size",
    ),
    Fault(
        "last-weak-wins",
        "Of two weak definitions the later wins",
        "linker/resolution/resolve.py",
        "elif entry.rank > winner.rank:",
        "elif entry.rank > winner.rank or entry.rank == Rank.WEAK:",
    ),
    Fault(
        "stub-is-weak",
        "A stub ranks as any weak definition",
        "linker/resolution/resolve.py",
        "rank = Rank.STUB\n",
        "rank = Rank.WEAK\n",
    ),
    Fault(
        "nested-types",
        "Two types of one name merge although a type that they hold differs",
        "linker/merge/type_table.py",
        "clashing += users.get(name, ())",
        "pass",
    ),
    Fault(
        "flag-maximum",
        "A `max` module flag takes the minimum",
        "linker/resolution/flags.py",
        "pick = max if Behaviour.MAX in behaviours else min",
        "pick = min",
    ),
    Fault(
        "stale-cache",
        "The cache forgets that an input's numbers depend on its place",
        "linker/merge/splice.py",
        "plan.copies, renaming, joined",
        "plan.copies, joined",
    ),
    Fault(
        "narrow-argument",
        "The ABI check lets a callee read more bits than were set",
        "abi/agreement.py",
        "if read.bits > defined:",
        "if read.bits > max(defined, 64):",
    ),
    Fault(
        "archive-header",
        "A number in an archive's header is not checked",
        "linker/inputs/archive.py",
        "if not field.strip().isdigit():",
        "if not field.strip():",
    ),
    Fault(
        "stub-inlined",
        "A stub lacks `noinline`",
        "transforms/device/stubs.py",
        '= ("noinline", ',
        "= (",
    ),
    Fault(
        "id-byte-order",
        "A device id is read big-endian",
        "ir/device_ids.py",
        '"little")',
        '"big")',
    ),
    Fault(
        "address-space",
        "`resolve-device-ptr` changes address space with a `bitcast`",
        "transforms/device/pointers.py",
        'return "addrspacecast"',
        'return "bitcast"',
    ),
    Fault(
        "any-call-ends",
        "`trap-unreachable` takes every call for `noreturn`",
        "transforms/trap_unreachable.py",
        'return attributes.has("noreturn") or ',
        "return True or ",
    ),
    Fault(
        "shared-clone",
        "`specialize` shares one clone between two shapes",
        "transforms/specialize/call_sites.py",
        "key = (callee.name, facts)",
        "key = (callee.name, tuple(tuple(path for path, _ in f.fields) for f in facts))",
    ),
    Fault(
        "false-noalias",
        "`specialize` gives `noalias` to a buffer that is passed twice",
        "transforms/specialize/facts.py",
        "if not ours.isdisjoint(others):\n            return False",
        "if not ours.isdisjoint(others):\n            return True",
    ),
    Fault(
        "first-return",
        "`inline-enzyme-regions` leaves a callee's later returns out of its result",
        "transforms/enzyme/inline.py",
        "if len(pairs) > 1:",
        "if len(pairs) > 2:",
    ),
    Fault(
        "captures-first",
        "`outline-enzyme-regions` passes captures before the active arguments",
        "transforms/enzyme/outline.py",
        "(*request.inputs, *captured)",
        "(*captured, *request.inputs)",
    ),
    Fault(
        "constructor-order",
        "The JIT ignores constructors' priorities across modules",
        "jit/loader/image.py",
        "sorted(self._tables, key=lambda table: table.priority)",
        "self._tables",
    ),
]

# Faults that a release had. Each edit takes the fix out again.
LINKING_FAULTS = [
    Fault(
        "member-defines-in-assembly",
        "An archive keeps a member that defines a symbol in assembly",
        "linker/inputs/member_search.py",
        "[*in_ir, *object_names.defined_in_assembly(unit)]",
        "in_ir",
    ),
    Fault(
        "member-for-back-end-call",
        "An archive keeps a member that the code generator calls",
        "linker/inputs/member_search.py",
        "self._find(list(back_end_calls(self.chosen, offered)))",
        "pass",
    ),
    Fault(
        "member-for-common",
        "An archive keeps the member that gives a common variable its value",
        "linker/inputs/member_search.py",
        "            self._initialize_commons()\n",
        "",
    ),
    Fault(
        "member-with-main",
        "A link leaves `main` in its archive",
        "linker/inputs/archive_members.py",
        'roots.append("main")',
        "pass",
    ),
    Fault(
        "assembly-names-local",
        "A local symbol is renamed, but not in the assembly that names it",
        "linker/merge/assembly.py",
        "    parts.rename_locals()\n",
        "",
    ),
    Fault(
        "assembly-section-leaks",
        "An input's assembly starts in the section that the last one left open",
        "linker/merge/assembly.py",
        "    parts.restore_the_assembler()\n",
        "",
    ),
    Fault(
        "verbatim-name",
        'An archive does not know `@"\\01f"` for `@f`',
        "linker/inputs/member_search.py",
        "usual_name(symbol.name, prefix)",
        "symbol.name",
    ),
    Fault(
        "private-comdat-member",
        "A private member of a comdat that lost stays",
        "linker/resolution/appending.py",
        "if not _is_discarded(resolution, entry.unit, element)",
        "",
    ),
    Fault(
        "old-layout-first",
        "The first input's data layout is the link's, although it is older",
        "linker/resolution/resolve.py",
        "len(missing_layout_fields(layout, triple))",
        "0",
    ),
    Fault(
        "branch-protection",
        "Branch protection that is a module flag is lost",
        "linker/merge/upgrading.py",
        "(_objective_c, _branch_protection, ",
        "(_objective_c, ",
    ),
    Fault(
        "renamed-flag",
        "A module flag's old and new names are two flags",
        "ir/upgrades.py",
        "if row.older == name), name)",
        "if False), name)",
    ),
    Fault(
        "program-address-space",
        "One input's program address space spreads to the others",
        "linker/merge/normalize.py",
        "return _reprinted(unit, native.with_explicit_address_spaces)",
        "return unit",
    ),
    Fault(
        "empty-name",
        '`@""` is taken for a name',
        "linker/merge/normalize.py",
        "if any(not symbol.name for symbol in self.special[unit]):",
        "if False:",
    ),
]
FAULTS = [*INVENTED_FAULTS, *LINKING_FAULTS]
# With each, how many a campaign must find.
KINDS = (
    ("invented faults", INVENTED_FAULTS, 11),
    ("faults that the linker had", LINKING_FAULTS, 8),
)


def copy_package(folder: Path) -> Path:
    """The package in its installed shape, so that `PYTHONPATH=folder` selects it."""
    package, skipped = folder / "irlink", shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "irlink", package, ignore=skipped)
    for part in ("transforms", "jit", "fuzz"):
        shutil.copytree(ROOT / part, package / part, ignore=skipped)
    compileall.compile_dir(package, quiet=1)  # as pip does
    return package


def planted(fault: Fault, package: Path) -> str:
    """The text of the fault's file, with the fault in it."""
    text = (package / fault.file).read_text()
    if (count := text.count(fault.right)) != 1:
        raise SystemExit(f"'{fault.name}' no longer applies: {fault.file} has it {count} times")
    return text.replace(fault.right, fault.wrong)


def fuzz(package: Path, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-P", "-m", "irlink", "fuzz", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def hunt(fault: Fault, sound: Path, *flags: str) -> tuple[str, float] | None:
    """The property that finds the fault, and after how many seconds."""
    with tempfile.TemporaryDirectory() as folder:
        package, out = Path(folder, "irlink"), Path(folder, "failures")
        shutil.copytree(sound, package)
        (package / fault.file).write_text(planted(fault, sound))
        compileall.compile_file(package / fault.file, force=True, quiet=1)
        start = time.perf_counter()
        done = fuzz(package, "--fail-fast", "--shrink-seconds", "0", "--out", out, *flags)
        seconds = time.perf_counter() - start
        if done.returncode == 0:
            return None
        saved = next(out.glob("*/case.json"), None)
        if saved is None:
            raise SystemExit(f"the campaign for '{fault.name}' broke:\n{done.stderr}")
        if fuzz(sound, "--replay", saved.parent).returncode:
            kept = shutil.copytree(saved.parent, RESULTS / saved.parent.name, dirs_exist_ok=True)
            raise RealFault(kept)
        return json.loads(saved.read_text())["name"], seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="FAULT", help="plant only these")
    parser.add_argument("--linking", action="store_true", help="only faults that the linker had")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--seconds", default="60")
    budget.add_argument("--examples", help="for each property; the machine's load changes nothing")
    parser.add_argument("--property", action="append", default=[], help="check only this")
    parser.add_argument("--seed", default="1")
    args = parser.parse_args()
    if unknown := set(args.names) - {fault.name for fault in FAULTS}:
        parser.error(f"there is no fault '{min(unknown)}'")
    offered = LINKING_FAULTS if args.linking else FAULTS
    chosen = [fault for fault in offered if fault.name in args.names or not args.names]
    flags = ["--examples", args.examples] if args.examples else ["--seconds", args.seconds]
    flags += ["--seed", args.seed, *(f"--property={name}" for name in args.property)]
    found: set[Fault] = set()
    is_sound = True
    with tempfile.TemporaryDirectory() as folder:
        sound = copy_package(Path(folder))
        for fault in chosen:
            planted(fault, sound)
        print("| Planted fault | Found by | Seconds |\n|---|---|--:|")
        for fault in chosen:
            try:
                finding = hunt(fault, sound, *flags)
            except RealFault as real:
                print(f"| {fault.what} | stopped by a real fault, kept in {real} | |", flush=True)
                is_sound = False
                continue
            if finding:
                found.add(fault)
            cells = f"`{finding[0]}` | {finding[1]:.0f}" if finding else "not found | "
            print(f"| {fault.what} | {cells} |", flush=True)
    print()
    is_enough = True
    for kind, faults, least in KINDS:
        if tried := set(faults).intersection(chosen):
            print(f"Found {len(found & tried)} of {len(tried)} {kind}.")
            is_enough &= len(found & tried) >= min(least, len(tried))
    return int(not (is_enough and is_sound))


if __name__ == "__main__":
    sys.exit(main())
