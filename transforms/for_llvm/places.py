"""Remedies for the types that an older back end passes in other places, x86-64's `i128` aside.

That also holds for the calls that the back end makes itself, of its library's arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from irlink.abi.signatures import Signature, Value
from irlink.ir.data_layout import align_up
from irlink.ir.instruction import Instruction
from irlink.ir.module import Module
from irlink.ir.syntax.types import Integer, Pointer, Type, Vector
from irlink.ir.upgrades import KERNEL_CONVENTION

from . import expansions, intrinsics
from .arguments import Order, Rearranger
from .draft import Draft, Inexpressible, Remedy
from .target import WIDE_INTEGER

# Whether a draft is for a target on which something moved.
Where = Callable[[Draft], bool]

_WORD, _WIDE = 4, 16
_RESULT_REGISTERS = 3  # of 32-bit x86
_ON_THE_STACK = ("", "x86_stdcallcc")
_NO_CALL = ("llvm.fabs", "llvm.copysign", "llvm.is.fpclass", "llvm.dbg", "llvm.masked")


def on(*architectures: str, system: str = "", unless: str = "") -> Where:
    """`unless` is a feature with which nothing moved."""

    def where(draft: Draft) -> bool:
        target = draft.target
        is_meant = target.architecture in architectures and system in ("", target.system)
        return is_meant and not (unless and unless in draft.text)

    return where


def elsewhere(where: Where) -> Where:
    return lambda draft: not where(draft)


def only(where: Where, remedy: Remedy) -> Remedy:
    def limited(draft: Draft, names: Sequence[str]) -> None:
        if where(draft):
            remedy(draft, names)

    return limited


def _element(type_: Type) -> Type:
    return type_.element if isinstance(type_, Vector) else type_


def _mentions(draft: Draft, type_: str) -> bool:
    return any(draft.find(type_))


def _pattern(*types: str) -> str:
    return rf"\b(?:{'|'.join(types)})\b"


def refuse_passing(
    where: Where, only_vectors: bool = False, only_results: bool = False, in_kernels: bool = False
) -> Remedy:
    """Refuse the functions and calls with such a type, unless one back end sees both sides."""

    def refuse(draft: Draft, type_: str) -> None:
        def plan(signature: Signature, _: bool) -> Order:
            values = [signature.result, *(() if only_results else signature.parameters)]
            for scalar in (scalar for value in values for scalar in value.scalars or ()):
                is_meant = isinstance(scalar, Vector) or not only_vectors
                if is_meant and str(_element(scalar)) == type_:
                    raise Inexpressible(f"LLVM {draft.version} passes '{scalar}' in another place")
            return list(range(len(signature.parameters)))

        def covers(signature: Signature) -> bool:
            # A kernel's arguments are laid out as in memory.
            return in_kernels or signature.convention != KERNEL_CONVENTION

        Rearranger(draft, plan, covers, _pattern(type_), type_).run()

    def remedy(draft: Draft, types: Sequence[str]) -> None:
        for type_ in types:
            if where(draft) and _mentions(draft, type_):
                refuse(draft, type_)

    return remedy


def refuse_other_wide_integers(where: Where) -> Remedy:
    """For all of more than 64 bits but `i128`. Their size or alignment differs, in kernels too."""

    def remedy(draft: Draft, _: Sequence[str]) -> None:
        if where(draft):
            types = {found[0] for found in draft.search(WIDE_INTEGER)} - {"i128"}
            refuse_passing(where, in_kernels=True)(draft, sorted(types))

    return remedy


def _is_wide(value: Value) -> bool:
    return str(value.type) == "i128" or "fp128" in map(str, value.scalars or ())


def _hidden_bytes(result: Value) -> int:
    """A result that the registers can't hold has a pointer before the first argument."""
    scalars = result.scalars
    if scalars is not None and len(scalars) <= 1 and not isinstance(result.type, Vector):
        return _WORD if str(result.type) == "fp128" or _words(*scalars) > _RESULT_REGISTERS else 0
    if scalars is None or result.float_types:
        raise Inexpressible("irlink can't tell whether its result travels in memory")
    return _WORD if _words(*scalars) > _RESULT_REGISTERS else 0


def _words(*scalars: Type) -> int:
    """Of the integers and pointers."""
    integers = (each.bits for each in scalars if isinstance(each, Integer))
    rounded = (max(1, 2 ** (bits - 1).bit_length() // 32) for bits in integers)
    return sum(rounded) + sum(isinstance(each, Pointer) for each in scalars)


def _with_wide_values_aligned(signature: Signature, _: bool) -> Order:
    values = signature.parameters
    last = max((index for index, value in enumerate(values) if _is_wide(value)), default=-1)
    order: Order = []
    offset = _hidden_bytes(signature.result) if last >= 0 else 0
    for index, value in enumerate(values[: last + 1]):
        is_scalar = value.scalars == (value.type,) and not isinstance(value.type, Vector)
        is_plain = not value.in_register and value.role in ("", "sret", "byval")
        if not (is_scalar and is_plain and signature.convention in _ON_THE_STACK):
            raise Inexpressible("irlink can't tell where the other arguments go")
        if _is_wide(value):
            order += [None] * (-offset % _WIDE // _WORD)
            offset = align_up(offset, _WIDE)
        if value.role == "byval":
            offset = align_up(offset, max(_WORD, value.alignment)) + value.memory_size
        else:
            offset += max(value.size, _WORD * _words(value.type))
        offset = align_up(offset, _WORD)
        order.append(index)
    return [*order, *range(last + 1, len(values))]


def align_on_stack(draft: Draft, types: Sequence[str]) -> None:
    """32-bit x86 aligned these to 4 bytes, not 16, so unused arguments fill the gap."""
    if draft.target.architecture == "x86":
        present = [type_ for type_ in types if _mentions(draft, type_)]
        if present:
            plan, pattern = _with_wide_values_aligned, _pattern(*types)
            Rearranger(draft, plan, lambda _: True, pattern, present[-1], Integer(32)).run()


def _operation(instruction: Instruction) -> str:
    if instruction.is_call:
        return instruction.call.callee_name or ""
    is_atomic = instruction.opcode in ("load", "store") and instruction.operation.orderings
    return f"atomic {instruction.opcode}" if is_atomic else instruction.opcode


def refuse_arithmetic(
    where: Where, operations: str, fault: str = "calls the library in another way"
) -> Remedy:
    """Refuse the opcodes and intrinsics that start with one of `operations`, on these types."""
    starts = tuple(operations.split())
    exempt = tuple(name for name in _NO_CALL if name not in starts)

    def remedy(draft: Draft, types: Sequence[str]) -> None:
        for type_ in types:
            if not (where(draft) and _mentions(draft, type_)):
                continue
            for function in Module(draft.text).definitions:
                for instruction in function.instructions() if type_ in function.text else ():
                    name = _operation(instruction) if type_ in instruction.text else ""
                    is_builtin = name.startswith("llvm.") or not instruction.is_call
                    if not is_builtin or not name.startswith(starts) or name.startswith(exempt):
                        continue
                    values = (instruction, *instruction.operands)
                    if any(str(_element(value.type)) == type_ for value in values):
                        reason = f"for '{name}', LLVM {draft.version} {fault}"
                        draft.refuse(function.offset + instruction.offset, type_, reason)

    return remedy


def refuse_wide_arithmetic(where: Where, bits: int, operations: str, fault: str) -> Remedy:
    """Refuse the opcodes on integers of more than so many bits."""

    def remedy(draft: Draft, _: Sequence[str]) -> None:
        if where(draft):
            types = {found[0] for found in draft.search(WIDE_INTEGER)}
            wider = sorted(type_ for type_ in types if int(type_[1:]) > bits)
            refuse_arithmetic(where, operations, fault)(draft, wider)

    return remedy


def refuse_x86_vectors(draft: Draft, types: Sequence[str]) -> None:
    """But for whole registers of a processor that has them, the back end stops or mixes lanes."""
    (type_,) = types
    if on("x86", "x86_64")(draft) and _mentions(draft, type_):
        is_native = draft.version >= 16 and "+avx512bf16" in draft.text
        for found in draft.search(rf"<\s*+(\d++)\s++x\s++{type_}\s*+>"):
            if not (is_native and found[1] in ("8", "16", "32")):
                draft.refuse(found.start(), type_)


def has_narrow_registers(draft: Draft) -> bool:
    """WebAssembly has 64-bit integers whatever its pointers are."""
    architecture = draft.target.architecture
    return architecture in ("x86", "riscv32", "ppc", "mips", "mipsel", "arm", "armeb")


def with_glibc(draft: Draft) -> bool:
    return on("x86_64", system="linux")(draft) and "-gnu" in draft[draft.setting("triple")]


def call_float128_functions(draft: Draft, families: Sequence[str]) -> None:
    """Older back ends called the function for `long double`, which on x86-64 is another type."""
    if with_glibc(draft):
        calls = intrinsics.expand(
            expansions.library_call, lambda signature: str(_element(signature.result)) == "fp128"
        )
        calls(draft, families)
