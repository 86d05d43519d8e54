"""Says whether the values that one signature sends arrive intact under another.

Both are placed, and each slot that the receiver reads is compared with what the sender put there.
Arguments go from the caller to the callee, and the result goes back.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from irlink.ir.data_layout import align_up
from irlink.ir.syntax.types import VOID, Struct

from .features import SOFT_FLOAT
from .placement import RESULT, STACK, Machine, Placement, Slot, Unmodelled, by_type
from .signatures import Signature, Value
from .x86_64 import X86

_EXTENDED = {"zeroext": "zero-extended", "signext": "sign-extended"}


class Harm(Enum):
    NONE = "the types differ, but whatever is read arrives"
    DEPENDS_ON_VALUE = "an integer has another width, and arrives if it fits both"
    IF_RESULT_IS_USED = "only the result is wrong"
    CERTAIN = "a call goes wrong"


class Difference(NamedTuple):
    harm: Harm
    message: str


class _Side(NamedTuple):
    signature: Signature
    slots: list[Slot]

    def value(self, owner: int) -> Value:
        return self.signature.result if owner == RESULT else self.signature.parameters[owner]

    def of(self, owner: int) -> list[Slot]:
        return [slot for slot in self.slots if slot.owner == owner]


def _may_be_padding(narrow: _Side, short: Slot, wide: _Side, long: Slot, machine: Machine) -> bool:
    """Whether the bits that only one side has may be the padding of a C struct.

    rustc's pieces of a struct include its padding, and clang's leave it out: for
    `struct { char a; long b; }` they pass `{ i64, i64 }` and `i8, i64`.
    """
    ours, theirs = narrow.value(short.owner), wide.value(long.owner)
    if "rustc" not in wide.signature.producers or long.address_space is not None:
        return False
    if ours.is_noundef or theirs.is_noundef or ours.extension:
        return False
    is_from_clang = "clang" in narrow.signature.producers
    if isinstance(theirs.type, Struct) and len(theirs.type.fields) == 2:
        # Something must make the struct this large: its other half, or an alignment.
        places = _places(wide.of(long.owner))
        is_half_full = any(s.bits == 64 and (s.place, s.offset) in places for s in narrow.slots)
        return is_from_clang or is_half_full
    if short.owner != RESULT:
        return is_from_clang  # which marks each scalar parameter `noundef`
    if isinstance(machine, X86):
        return is_from_clang and theirs.is_struct
    # Elsewhere clang may return a small struct in an integer of its size, and rustc in a word.
    return is_from_clang and long.is_integer and long.bits == machine.register_bits


def _width_fault(sent: Slot, read: Slot) -> str | None:
    if sent.bits > read.bits:
        return f"only the low {read.bits} of its {sent.bits} bits are read"
    defined = max(sent.bits, sent.extended_bits if sent.extension else 0)
    if read.bits > defined:
        return f"the upper {read.bits - defined} bits are undefined"
    return None


def _extension_fault(sent: Slot, read: Slot) -> str | None:
    if not read.extension or (read.bits >= 32 and read.bits >= read.extended_bits):
        return None
    if not sent.extension:
        needs_it = read.extended_bits > read.bits
        return f"it must be {_EXTENDED[read.extension]}, and is not" if needs_it else None
    fits_either_way = sent.extension == "zeroext" and sent.bits < read.bits
    if sent.extension == read.extension or fits_either_way:
        return None
    return f"it is {_EXTENDED[sent.extension]}, but must be {_EXTENDED[read.extension]}"


def _is_same_class(sent: Slot, read: Slot) -> bool:
    if sent.is_integer or read.is_integer:
        return sent.is_integer and read.is_integer
    kinds = {sent.kind, read.kind}
    return len(kinds) == 1 or ("vector" in kinds and "x86_fp80" not in kinds)


class _Transfer:
    """The arguments of a call, or its result: slots that one side fills and the other reads."""

    def __init__(self, sender: _Side, receiver: _Side, machine: Machine | None) -> None:
        self.sender, self.receiver, self.machine = sender, receiver, machine
        self.unread = set(sender.slots)
        self._sent = {(slot.place, slot.offset): slot for slot in sender.slots}
        self._stack = [slot for slot in sender.slots if slot.place == STACK]
        # What is wrong with each of the receiver's values; "" where the places alone say it.
        self.faults: dict[int, str] = {}
        # Likewise for values that arrive, though under another type.
        self.remarks: dict[int, str] = {}
        for slot in receiver.slots:
            if (fault := self._read(slot)) is not None:
                self.faults.setdefault(slot.owner, fault)

    def source(self, read: Slot) -> Slot | None:
        return self._sent.get((read.place, read.offset))

    def _read(self, read: Slot) -> str | None:
        sent = self.source(read)
        if read.place == STACK and (sent is None or "byval" in (sent.kind, read.kind)):
            return self._read_memory(sent, read)
        if sent is None:
            return ""
        self.unread.discard(sent)
        if sent.kind == read.kind == "sret":
            sizes = f"the callee writes {read.bits // 8} bytes into {sent.bits // 8}"
            return None if sent.bits == read.bits else sizes
        if "sret" in (sent.kind, read.kind):
            other = read if sent.kind == "sret" else sent
            is_address = self.machine and (other.kind, other.bits) == (
                "integer",
                self.machine.pointer_bits,
            )
            return None if is_address else ""
        if "indirect" in (sent.kind, read.kind):
            return self._read_through_address(sent, read)
        if len({sent.address_space, read.address_space} - {None}) > 1:
            return "the address spaces differ"
        if self.machine and sent.bits != read.bits and sent.is_integer == read.is_integer:
            ends = [(self.sender, sent), (self.receiver, read)]
            narrow, wide = sorted(ends, key=lambda end: end[1].bits)
            if _may_be_padding(*narrow, *wide, self.machine):
                return None
        if not _is_same_class(sent, read):
            return "the same bits mean something else" if self.machine else ""
        fault = _width_fault(sent, read)
        if fault and (remark := self._harmless_width(sent, read)) is not None:
            self.remarks.setdefault(read.owner, remark or fault)
            return None
        return fault or _extension_fault(sent, read)

    def _harmless_width(self, sent: Slot, read: Slot) -> str | None:
        """Old C passes an integer of one width for another. None if that can't be relied on."""
        if self.machine is None or sent.kind != "integer" or sent.address_space is not None:
            return None
        if sent.bits > read.bits:
            return ""
        # Every back end loads such a constant in a way that fills the register.
        if self.sender.value(sent.owner).is_natural_number and sent.place != STACK:
            return "it arrives only because it is a constant that is not negative"
        return None

    def _read_through_address(self, sent: Slot, read: Slot) -> str | None:
        """The address of a copy agrees with a pointer, which is how some front ends spell it."""
        if sent.kind == read.kind:
            is_enough, wanted = sent.bits == read.bits, read.bits // 8
        elif sent.kind == "indirect" and read.address_space == 0:
            wanted = self.receiver.value(read.owner).readable_bytes
            is_enough = sent.bits // 8 >= wanted
        elif sent.address_space == 0:
            return None
        else:
            return "one is the address of a copy, and the other a value"
        return (
            None if is_enough else f"{sent.bits // 8} bytes are copied, and {wanted} are expected"
        )

    def _read_memory(self, first: Slot | None, read: Slot) -> str | None:
        """A copy on the stack agrees with scalars that lie on the same bytes."""
        word = self.machine.register_bits // 8 if self.machine else 8
        start, end = read.offset, _end(read, word)
        under = [s for s in self._stack if s.offset < end and start < _end(s, word)]
        self.unread -= {s for s in under if _end(s, word) <= align_up(end, word)}
        if first and first.kind == read.kind:
            self.unread.discard(first)
            sizes = f"{first.bits // 8} bytes are copied, and {read.bits // 8} are expected"
            return None if first.bits == read.bits else sizes
        if not under or not (first or (under[0].kind == "byval" != read.kind)):
            return ""
        # A gap may be padding, but nothing here says that the copy has no field in it.
        ends = [start, *(_end(slot, word) for slot in under)]
        has_gap = any(slot.offset > before for slot, before in zip(under, ends, strict=False))
        return "some of its bytes are undefined" if has_gap or ends[-1] < end else None


def _end(slot: Slot, word: int) -> int:
    """Its end on the stack. The `bits` of an address are those of what it points at."""
    return slot.offset + (word if slot.kind in ("sret", "indirect") else (slot.bits + 7) // 8)


def _where(slot: Slot) -> str:
    return f"at stack offset {slot.offset}" if slot.place == STACK else f"in {slot.place}"


def _way(slots: list[Slot], other: list[Slot]) -> str:
    """How a value travels, put so as to show how the other's way differs."""
    if not slots:
        return "nothing"
    if slots[0].kind == "byval":
        return f"a copy of {slots[0].bits // 8} bytes at stack offset {slots[0].offset}"
    if slots[0].kind == "indirect" and len(slots) == 1:
        return f"the address of a copy, {_where(slots[0])}"
    if len(slots) != len(other) and all(slot.place != STACK for slot in (*slots, *other)):
        return f"{len(slots)} register{'s' * (len(slots) > 1)}"
    places = list(map(_where, slots))
    return " and ".join(places) if len(places) < 5 else f"{places[0]} and on"


def _places(slots: list[Slot]) -> list[tuple[str, int]]:
    return [(slot.place, slot.offset) for slot in slots]


class _Comparison:
    def __init__(self, caller: Signature, callee: Signature, machine: Machine | None) -> None:
        self.caller, self.callee, self.machine = caller, callee, machine
        ours, theirs = self._place(caller), self._place(callee)
        self.passed, self.received = _Side(caller, ours.arguments), _Side(callee, theirs.arguments)
        self.returned, self.expected = _Side(callee, theirs.results), _Side(caller, ours.results)

    def _place(self, signature: Signature) -> Placement:
        return self.machine.place(signature) if self.machine else by_type(signature)

    def _show(self, side: _Side, owner: int, other: list[Slot]) -> str:
        spelled, slots = f"'{side.value(owner).spelled}'", side.of(owner)
        if self.machine is None or side.value(owner).type == VOID:
            return spelled
        if owner == RESULT and not slots and side.value(owner).scalars:
            return f"{spelled} (through a hidden pointer)"
        return f"{spelled} ({_way(slots, other)})"

    def _contrast(self, sent: int, read: int, fault: str = "") -> str:
        if RESULT in (sent, read):
            return self._contrast_results(fault)
        ours = self._show(self.passed, sent, self.received.of(read))
        theirs = self._show(self.received, read, self.passed.of(sent))
        number = "" if sent == read else f", as parameter {read + 1}"
        message = f"argument {sent + 1} is passed as {ours} but received as {theirs}{number}"
        return f"{message}: {fault}" if fault else message

    def _contrast_results(self, fault: str = "") -> str:
        ours = self._show(self.expected, RESULT, self.returned.slots)
        theirs = self._show(self.returned, RESULT, self.expected.slots)
        message = f"the result is expected as {ours} but returned as {theirs}"
        return f"{message}: {fault}" if fault else message

    def _first_astray(self, last: int) -> int | None:
        """One argument that takes more or fewer places displaces all that follow."""
        if len(self.caller.parameters) != len(self.callee.parameters):
            return None
        for owner in range(last + 1):
            if _places(self.passed.of(owner)) != _places(self.received.of(owner)):
                return owner
        return None

    def _explain(self, transfer: _Transfer, read: int, fault: str) -> str:
        if (astray := self._first_astray(read)) is not None:
            return self._contrast(astray, astray)
        sources = filter(None, map(transfer.source, self.received.of(read)))
        sent = next((source.owner for source in sources), None)
        if sent is None and (read == RESULT or transfer.unread & {*self.passed.of(read)}):
            sent = read
        if sent is not None:
            return self._contrast(sent, read, fault)
        way = f" ({_way(self.received.of(read), self.received.of(read))})" if self.machine else ""
        spelled = self.received.value(read).spelled
        return f"nothing is passed for parameter {read + 1}, '{spelled}'{way}"

    def arguments(self) -> Iterator[Difference]:
        transfer = _Transfer(self.passed, self.received, self.machine)
        for owner, fault in transfer.faults.items():
            yield Difference(Harm.CERTAIN, self._explain(transfer, owner, fault))
        if not transfer.faults:
            for owner, remark in transfer.remarks.items():
                yield Difference(Harm.DEPENDS_ON_VALUE, self._explain(transfer, owner, remark))
            for owner in sorted({slot.owner for slot in transfer.unread}):
                yield from self._unread(transfer, owner)

    def _unread(self, transfer: _Transfer, owner: int) -> Iterator[Difference]:
        slots, wanted = self.passed.of(owner), len(self.callee.parameters)
        is_variadic = self.callee.fixed is not None
        is_surplus = owner >= wanted if is_variadic else len(self.caller.parameters) > wanted
        if slots[0].kind == "sret":
            yield Difference(Harm.CERTAIN, "the callee does not fill the memory for the result")
        elif not (is_surplus and transfer.unread.issuperset(slots)):
            astray = self._first_astray(owner)
            message = f"argument {owner + 1}, '{self.passed.value(owner).spelled}', is not all read"
            yield Difference(
                Harm.CERTAIN, message if astray is None else self._contrast(astray, astray)
            )
        elif not is_variadic:
            spelled = self.passed.value(owner).spelled
            yield Difference(Harm.NONE, f"argument {owner + 1}, '{spelled}', is ignored")

    def result(self) -> Iterator[Difference]:
        transfer = _Transfer(self.returned, self.expected, self.machine)
        x87 = [
            {s.place for s in side.slots} & {"st0", "st1"}
            for side in (self.returned, self.expected)
        ]
        if x87[0] != x87[1]:
            yield Difference(Harm.CERTAIN, self._contrast_results("the x87 stack is unbalanced"))
        elif transfer.faults or transfer.unread:
            harm = Harm.IF_RESULT_IS_USED if self.expected.slots else Harm.NONE
            yield Difference(harm, self._contrast_results(transfer.faults.get(RESULT, "")))
        elif transfer.remarks:
            message = self._contrast_results(transfer.remarks[RESULT])
            yield Difference(Harm.DEPENDS_ON_VALUE, message)

    def traps(self) -> Iterator[Difference]:
        for owner in self.machine.traps(self.caller, self.callee) if self.machine else ():
            why = "WebAssembly allows no call of another type"
            yield Difference(Harm.CERTAIN, self._contrast(owner, owner, why))

    def varargs(self) -> Iterator[Difference]:
        fixed = self.callee.fixed
        if fixed is None or self.caller.fixed == fixed:
            return
        how = "without '...'" if self.caller.fixed is None else "with other fixed parameters"
        message = f"the callee is variadic, but is called {how}"
        if self.machine is None:
            if self.caller.fixed is None or self.caller.fixed < len(self.caller.parameters):
                yield Difference(Harm.CERTAIN, message)
        elif not self.machine.reaches_va_arg(self.caller, fixed):
            yield Difference(Harm.CERTAIN, f"{message}: its arguments belong in other places")
        elif self.machine.counts_vector_arguments and self.caller.fixed is None:
            named = {slot.place for slot in self.received.slots}
            needs_count = any(
                s.place[:3] == "xmm" and s.place not in named for s in self.passed.slots
            )
            harm = Harm.CERTAIN if needs_count else Harm.NONE
            yield Difference(harm, f"{message}: the count of vector registers is not set")

    def one_sided_copies(self) -> Iterator[Difference]:
        """In one module, a call of the callee's very type takes on the callee's `byval` too."""
        if self.machine and not self.machine.copies_onto_stack:
            return
        ours, theirs = self.caller.parameters, self.callee.parameters
        if [value.form for value in ours] == [value.form for value in theirs]:
            for owner, (sent, read) in enumerate(zip(ours, theirs, strict=True)):
                if (sent.role == "byval") != (read.role == "byval"):
                    yield Difference(Harm.CERTAIN, self._contrast(owner, owner))

    def differences(self) -> list[Difference]:
        if traps := list(self.traps()):
            return traps
        found = [*self.arguments(), *self.varargs(), *self.one_sided_copies()]
        ours, theirs = (
            any(slot.kind == "sret" for slot in side.slots) for side in (self.passed, self.received)
        )
        if ours == theirs:
            return list(dict.fromkeys([*found, *self.result()]))
        # Except on AArch64 that pointer is the first argument, and on x86-64 it comes back as the
        # result. A function may spell this out without `sret`.
        is_pointer = (self.callee if ours else self.caller).result.form == "ptr"
        if not (is_pointer and self.machine and self.machine.returns_result_pointer):
            found += self.result()
        if self.machine and self.machine.pops_result_pointer:
            found.append(Difference(Harm.CERTAIN, "only one side expects the callee to pop it"))
        one, other = ("caller", "callee") if ours else ("callee", "caller")
        message = f"the {one} has the result go through memory ('sret'), and the {other} does not"
        return [Difference(Harm.CERTAIN if found else Harm.NONE, message), *dict.fromkeys(found)]


def _has_floats(signature: Signature) -> bool:
    return any(value.float_types for value in (signature.result, *signature.parameters))


def _float_support(signature: Signature) -> str:
    if not signature.lacks:
        return "with float registers"
    if SOFT_FLOAT in signature.lacks:
        return "for soft floats"
    return "without " + " and ".join(f"'{feature}'" for feature in sorted(signature.lacks))


def differences(caller: Signature, callee: Signature, machine: Machine | None) -> list[Difference]:
    """How a call differs from what its callee expects. With no `machine`, types are compared."""
    if machine and machine.c_convention:
        caller, callee = (
            each._replace(convention="") if each.convention == machine.c_convention else each
            for each in (caller, callee)
        )
    if caller.convention != callee.convention:
        ours, theirs = (f"'{each.convention or 'ccc'}'" for each in (caller, callee))
        message = f"the caller uses the calling convention {ours}, and the callee {theirs}"
        return [Difference(Harm.CERTAIN, message)]
    if None in (caller.vector_bits, callee.vector_bits):
        caller, callee = (each._replace(vector_bits=512) for each in (caller, callee))
    if caller.lacks is None or callee.lacks is None:
        known = caller.lacks or callee.lacks or frozenset()
        caller, callee = caller._replace(lacks=known), callee._replace(lacks=known)
    try:
        found = _Comparison(caller, callee, machine).differences()
    except Unmodelled:
        found = _Comparison(caller, callee, None).differences()
    if found and caller.lacks != callee.lacks and _has_floats(caller) and _has_floats(callee):
        ours, theirs = _float_support(caller), _float_support(callee)
        found.append(Difference(Harm.NONE, f"the caller is compiled {ours}, the callee {theirs}"))
    if found and caller.vector_bits != callee.vector_bits:
        widths = f"{caller.vector_bits} bits in the caller, and {callee.vector_bits} in the callee"
        found.append(Difference(Harm.NONE, f"vector registers have {widths}; see -mavx"))
    return found
