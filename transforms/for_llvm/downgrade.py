"""`--for-llvm N`: the same module, in text that an older LLVM reads.

The module is taken down one version at a time, by the rows of `table.py`. Each row's remedy
edits only the constructs that it names, so all other text keeps its bytes. A remedy may weaken a
promise to the optimiser, but never strengthens one; what it can't spell is an error.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from irlink.ir.entities import Function
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.cursor import Malformed
from irlink.llvm import judge
from irlink.support.demangle import describe
from irlink.support.diagnostics import Diagnostic, Error, Location, emit, error, remark

from . import syntax
from .draft import OPAQUE_POINTERS, Draft
from .table import CHANGES

OLDEST, OWN = min(CHANGES) - 1, max(CHANGES)


def downgrade(
    module: Module, version: int, inputs: Iterable[Module] = (), needs_casts: bool = False
) -> Module:
    """A module that means the same as `module`, and that LLVM `version` accepts.

    If that needs typed pointers, they get the types that they had in the `inputs`. `needs_casts`
    says that edits took no heed of what its pointers point at, which LLVM 22 lets pass.
    """
    if not isinstance(version, int) or not OLDEST <= version <= OWN:
        raise Error(f"cannot write for LLVM {version!r}: the versions are {OLDEST} to {OWN}")
    if version == OWN:
        return module
    draft = _draft_of(module, version)
    draft.typed_pointers &= not needs_casts
    if reason := _reason_to_reprint(draft, version):
        emit(remark(f"LLVM reprints the module, because {reason}", Location(module.name)))
        reprinted = Module(judge.reprint(module), module.name)
        try:
            return _lowered(reprinted, _draft_of(reprinted, version), version, inputs)
        except Error:
            _lowered(module, draft, version, ())  # the same errors, but with the inputs' own lines
            raise
    return _lowered(module, draft, version, inputs)


def _draft_of(module: Module, version: int) -> Draft:
    text = str(module)
    text += "\n" * (not text.endswith("\n"))
    draft = Draft(text, lexer.mask(text), version)
    if text.startswith(lexer.BYTE_ORDER_MARK):
        draft.replace(0, 1, "")
    for found in re.finditer(r'@"(llvm\.[-\w$.]++)"', text, re.ASCII):
        if draft.masked.startswith('@"_', found.start()):
            draft.replace(*found.span(), "@" + found[1])
    draft.commit()
    return draft


def _reason_to_reprint(draft: Draft, version: int) -> str | None:
    """Rare spellings that only LLVM's parser can resolve."""
    if version >= OPAQUE_POINTERS and not draft.typed_pointers and "*" in draft.masked:
        return "it has both typed and opaque pointers"
    declared = re.findall(r"declare(?![-\w$.:])[^@]*+@(llvm\.[-\w$.]++)", draft.masked)
    for name in sorted(draft.intrinsics.difference(declared)):
        called = any(draft.search(rf"@{re.escape(name)}\s*+\("))
        if called and name not in draft.symbols:
            return f"it calls {describe(name)} without declaring it"
    if version < 16 and any(draft.find("addrspace", r'\s*+\(\s*+"')):
        return "it has an address space with a name"
    if version < 18 and draft.may_hold("splat") and any(draft.find("type", r"\s*+<\s*+[\dv]")):
        return "it has a vector type with a name"
    return None


def _lowered(module: Module, draft: Draft, version: int, inputs: Iterable[Module]) -> Module:
    errors: dict[int, Diagnostic] = {}
    try:
        syntax.drop_use_list_orders(draft)
        syntax.drop_summary(draft)
        draft.commit()
        for since in range(OWN, version, -1):
            for change in CHANGES[since]:
                change.remedy(draft, change.names.split())
                draft.commit()
                while draft.refusals:
                    offset, name, reason, first = draft.refusals.pop()
                    first = first or since
                    subject = change.subject.format(f"'{name}'")
                    message = f"the {subject} has no spelling for LLVM {version}"
                    note = f"it came in LLVM {first}, so it needs --for-llvm {first} or later"
                    errors.setdefault(offset, error(message, None, *filter(None, (reason, note))))
        syntax.drop_empty_groups(draft)
        draft.commit()
        text = draft.text
        if version < OPAQUE_POINTERS and not draft.typed_pointers and not errors:
            from .typed.convert import with_typed_pointers
            from .typed.known import KnownTypes

            text = with_typed_pointers(text, draft.masked, KnownTypes(inputs), module.name)
    except (Malformed, ValueError, LookupError, AssertionError):
        judge.verify(module)  # remedies expect valid IR, which `--no-verify` does not ensure
        raise
    if errors:
        # One error for each construct: it may be used thousands of times.
        earliest = {errors[offset].message: offset for offset in sorted(errors, reverse=True)}
        offsets = sorted(earliest.values())
        raise Error(*(errors[at]._replace(location=_locate(module, at)) for at in offsets))
    older = Module(text, module.name)
    older.written_for = version
    return older


def _locate(module: Module, offset: int) -> Location | None:
    """The place in the inputs of an offset into the module's present text."""
    for item in module.items:
        text = item.text
        offset -= len(item.leading)
        if offset < len(text):
            if isinstance(item, Function) and item.revision:
                # A pass has edited the function, but each instruction knows where it was.
                printed = Module(text).functions[0].instructions()
                for now, instruction in zip(printed, item.instructions(), strict=False):
                    if now.offset <= offset < now.offset + len(now.text):
                        return item.locate(instruction.offset + offset - now.offset)
            return item.locate(max(0, offset))
        offset -= len(text)
    return Location(module.name)
