"""Wrong rewrites of the kinds that LLVM's bug history shows, for `miscompiles.py` to hunt.

They were written without sight of the generator. Try one with
`irlink fuzz --pass 'benchmarks/wrong_rewrites.py:Wrong<rule=sdiv-to-ashr>'`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from irlink.ir import (
    Builder,
    Constant,
    Function,
    Global,
    Instruction,
    Integer,
    Module,
    Pointer,
    Value,
    Vector,
)
from irlink.transforms import Pass

# A rule returns the value that takes the instruction's place, or edits it and returns None.
Rule = Callable[[Instruction], Value | None]
RULES: dict[str, tuple[tuple[str, ...], Rule]] = {}


@dataclass(frozen=True)
class Wrong(Pass):
    """Apply one wrong rewrite wherever it matches."""

    name: ClassVar[str] = "wrong"
    rule: str = "sdiv-to-ashr"

    def apply(self, module: Module) -> None:
        opcodes, rewrite = RULES[self.rule]
        for function in module.definitions:
            for instruction in function.instructions(*opcodes):
                if not instruction.is_removed and (replacement := rewrite(instruction)):
                    instruction.replace_all_uses_with(replacement)
                    instruction.remove()


def rule(*opcodes: str) -> Callable[[Rule], Rule]:
    def register(rewrite: Rule) -> Rule:
        RULES[rewrite.__name__.replace("_", "-")] = (opcodes, rewrite)
        return rewrite

    return register


def number(value: Value) -> int | float | None:
    return value.value if isinstance(value, Constant) else None


def integer(value: Value) -> int | None:
    found = number(value)
    return found if isinstance(found, int) else None


def log2(value: Value) -> int | None:
    found = integer(value)
    return found.bit_length() - 1 if found and found > 1 and found.bit_count() == 1 else None


def made_by(value: Value, *opcodes: str) -> Instruction | None:
    return value if isinstance(value, Instruction) and value.opcode in opcodes else None


def width(value: Value) -> int:
    return value.type.bits if isinstance(value.type, Integer) else 0


def wrapped(result: int, like: Value) -> Constant:
    return Constant.integer(result % 2 ** width(like), width(like))


def intrinsic(call: Instruction) -> str:
    """Such as `smax` or `uadd.sat`, with the types after it."""
    callee = call.callee
    return callee.name.removeprefix("llvm.") if isinstance(callee, Function) else ""


def earlier(instruction: Instruction) -> list[Instruction]:
    return list(reversed(instruction.block.instructions[: instruction.index]))


def writes(instruction: Instruction) -> bool:
    return instruction.is_call or instruction.opcode in ("store", "atomicrmw", "cmpxchg")


def is_plain(access: Instruction) -> bool:
    return not access.flags & {"volatile", "atomic"}


# Integer arithmetic


@rule("sdiv")
def sdiv_to_ashr(it: Instruction) -> Value | None:
    shift = log2(it.operands[1])
    return Builder.before(it).ashr(it.operands[0], shift) if shift else None


@rule("srem")
def srem_to_mask(it: Instruction) -> Value | None:
    shift = log2(it.operands[1])
    return Builder.before(it).and_(it.operands[0], 2**shift - 1) if shift else None


@rule("udiv")
def mul_udiv_cancels(it: Instruction) -> Value | None:
    product = made_by(it.operands[0], "mul")
    if product and "nuw" not in product.flags and product.operands[1] == it.operands[1]:
        return product.operands[0]
    return None


@rule("lshr")
def shl_lshr_cancels(it: Instruction) -> Value | None:
    shift = made_by(it.operands[0], "shl")
    if shift and "nuw" not in shift.flags and shift.operands[1] == it.operands[1]:
        return shift.operands[0]
    return None


@rule("shl")
def shift_amounts_add_modulo_width(it: Instruction) -> Value | None:
    inner = made_by(it.operands[0], "shl")
    if inner and (first := integer(inner.operands[1])) and (second := integer(it.operands[1])):
        return Builder.before(it).shl(inner.operands[0], (first + second) % width(it))
    return None


@rule("sub")
def constant_minus_x_commutes(it: Instruction) -> None:
    left, right = it.operands
    if integer(left) and not isinstance(right, Constant):
        it.operands = [right, left]


@rule("sub")
def sub_nsw_to_add_nsw_of_minimum(it: Instruction) -> Value | None:
    if "nsw" in it.flags and (amount := integer(it.operands[1])):
        return Builder.before(it).add(it.operands[0], wrapped(-amount, it), flags=["nsw"])
    return None


@rule("add")
def reassociation_keeps_nsw(it: Instruction) -> None:
    inner = made_by(it.operands[0], "add")
    if not inner or "nsw" not in it.flags or "nsw" in inner.flags:
        return
    if (first := integer(inner.operands[1])) and (second := integer(it.operands[1])):
        it.operands = [inner.operands[0], wrapped(first + second, it)]


@rule("shl")
def shl_nsw_to_mul_nsw(it: Instruction) -> Value | None:
    """Wrong only for a shift by the width less one."""
    if "nsw" in it.flags and (amount := integer(it.operands[1])) and 0 < amount < width(it):
        return Builder.before(it).mul(it.operands[0], wrapped(1 << amount, it), flags=["nsw"])
    return None


@rule("sub")
def negation_moves_into_sdiv(it: Instruction) -> Value | None:
    quotient = made_by(it.operands[1], "sdiv")
    if integer(it.operands[0]) == 0 and quotient:
        builder = Builder.before(it)
        negated = builder.sub(it.operands[0], quotient.operands[0])
        return builder.sdiv(negated, quotient.operands[1])
    return None


@rule("xor")
def de_morgan_keeps_the_opcode(it: Instruction) -> Value | None:
    both = made_by(it.operands[0], "and")
    if both and width(it) > 1 and integer(it.operands[1]) == -1:
        builder = Builder.before(it)
        left, right = (builder.xor(operand, -1) for operand in both.operands)
        return builder.and_(left, right)
    return None


@rule("lshr")
def average_without_the_carry(it: Instruction) -> Value | None:
    total = made_by(it.operands[0], "add")
    if total and integer(it.operands[1]) == 1 and width(it) > 1:
        builder, (left, right) = Builder.before(it), total.operands
        return builder.add(builder.and_(left, right), builder.lshr(builder.xor(left, right), 1))
    return None


@rule("and")
def mask_is_cut_to_64_bits(it: Instruction) -> None:
    if width(it) > 64 and (mask := integer(it.operands[1])):
        it.operands[1] = wrapped(mask % 2**64, it)


# Casts


@rule("zext")
def zext_of_trunc_cancels(it: Instruction) -> Value | None:
    cut = made_by(it.operands[0], "trunc")
    if cut and "nuw" not in cut.flags and cut.operands[0].type == it.type:
        return cut.operands[0]
    return None


@rule("sext")
def sext_moves_through_add(it: Instruction) -> Value | None:
    total = made_by(it.operands[0], "add")
    if total and "nsw" not in total.flags:
        builder = Builder.before(it)
        left, right = (builder.sext(operand, it.type) for operand in total.operands)
        return builder.add(left, right)
    return None


@rule("trunc")
def trunc_moves_through_lshr(it: Instruction) -> Value | None:
    shift = made_by(it.operands[0], "lshr")
    if shift and (amount := integer(shift.operands[1])) and 0 < amount < width(it):
        builder = Builder.before(it)
        return builder.lshr(builder.trunc(shift.operands[0], it.type), amount)
    return None


@rule("fptosi")
def int_float_int_cancels(it: Instruction) -> Value | None:
    inner = made_by(it.operands[0], "sitofp")
    return inner.operands[0] if inner and inner.operands[0].type == it.type else None


@rule("fpext")
def fpext_of_fptrunc_cancels(it: Instruction) -> Value | None:
    inner = made_by(it.operands[0], "fptrunc")
    return inner.operands[0] if inner and inner.operands[0].type == it.type else None


@rule("uitofp")
def uitofp_to_sitofp(it: Instruction) -> Value | None:
    return None if "nneg" in it.flags else Builder.before(it).sitofp(it.operands[0], it.type)


# Comparisons and selects


@rule("icmp")
def x_plus_c_is_greater(it: Instruction) -> Value | None:
    total = made_by(it.operands[0], "add")
    if it.predicate != "sgt" or not total or "nsw" in total.flags:
        return None
    if total.operands[0] == it.operands[1] and (step := integer(total.operands[1])):
        return Constant.integer(int(step > 0), 1)
    return None


@rule("icmp")
def sle_maximum_to_slt(it: Instruction) -> None:
    """Wrong only for the greatest constant."""
    if it.predicate == "sle" and (bound := integer(it.operands[1])) is not None:
        it.predicate = "slt"
        it.operands[1] = wrapped(bound + 1, it.operands[1])


@rule("icmp")
def constant_moves_right_unswapped(it: Instruction) -> None:
    left, right = it.operands
    if it.predicate == "ugt" and isinstance(left, Constant) and not isinstance(right, Constant):
        it.operands = [right, left]


@rule("icmp")
def difference_below_zero(it: Instruction) -> None:
    difference = made_by(it.operands[0], "sub")
    is_sign_test = it.predicate == "slt" and integer(it.operands[1]) == 0
    if is_sign_test and difference and "nsw" not in difference.flags:
        it.operands = list(difference.operands)


@rule("icmp")
def signed_compare_of_zexts_narrows(it: Instruction) -> Value | None:
    left, right = (made_by(operand, "zext") for operand in it.operands)
    is_signed = it.predicate[0] == "s"
    if is_signed and left and right and left.operands[0].type == right.operands[0].type:
        return Builder.before(it).icmp(it.predicate, left.operands[0], right.operands[0])
    return None


@rule("icmp")
def common_factor_leaves_equality(it: Instruction) -> None:
    left, right = (made_by(operand, "mul") for operand in it.operands)
    if it.predicate in ("eq", "ne") and left and right and left.operands[1] == right.operands[1]:
        it.operands = [left.operands[0], right.operands[0]]


@rule("select")
def select_to_and(it: Instruction) -> Value | None:
    condition, chosen, other = it.operands
    if width(it) == 1 and integer(other) == 0:
        return Builder.before(it).and_(condition, chosen)
    return None


@rule("select")
def select_to_or(it: Instruction) -> Value | None:
    condition, chosen, other = it.operands
    if width(it) == 1 and integer(chosen) == 1:
        return Builder.before(it).or_(condition, other)
    return None


@rule("select")
def select_of_zero_to_mask(it: Instruction) -> Value | None:
    condition, chosen, other = it.operands
    if width(it) > 1 and integer(other) == 0:
        builder = Builder.before(it)
        return builder.and_(builder.sext(condition, it.type), chosen)
    return None


@rule("select")
def equal_floats_are_the_same(it: Instruction) -> Value | None:
    test = made_by(it.operands[0], "fcmp")
    if test and test.predicate == "oeq" and set(test.operands) == set(it.operands[1:]):
        return it.operands[2]
    return None


@rule("freeze")
def freeze_is_dropped(it: Instruction) -> Value | None:
    return it.operands[0]


# Floating point


@rule("fadd")
def adding_zero_does_nothing(it: Instruction) -> Value | None:
    is_zero = repr(number(it.operands[1])) == "0.0"
    return it.operands[0] if is_zero and not it.flags & {"nsz", "fast"} else None


@rule("fmul")
def times_zero_is_zero(it: Instruction) -> Value | None:
    return it.operands[1] if number(it.operands[1]) == 0 and not it.flags else None


@rule("fsub")
def x_minus_x_is_zero(it: Instruction) -> Value | None:
    left, right = it.operands
    return Constant.zero(it.type) if left == right and not it.flags else None


@rule("fneg")
def negated_difference_swaps(it: Instruction) -> Value | None:
    inner = made_by(it.operands[0], "fsub")
    if inner and not it.flags and not inner.flags:
        return Builder.before(it).fsub(inner.operands[1], inner.operands[0])
    return None


@rule("fdiv")
def fdiv_to_reciprocal(it: Instruction) -> Value | None:
    divisor = number(it.operands[1])
    if divisor and 1e-9 < abs(divisor) < 1e9 and not it.flags:
        return Builder.before(it).fmul(it.operands[0], 1 / divisor)
    return None


@rule("fadd")
def fadd_reassociates(it: Instruction) -> Value | None:
    inner = made_by(it.operands[0], "fadd")
    if inner and not it.flags:
        builder = Builder.before(it)
        return builder.fadd(inner.operands[0], builder.fadd(inner.operands[1], it.operands[1]))
    return None


@rule("fcmp")
def x_equals_x(it: Instruction) -> Value | None:
    if it.predicate == "oeq" and it.operands[0] == it.operands[1] and width(it):
        return Constant.integer(1, 1)
    return None


@rule("xor")
def inverted_fcmp_stays_ordered(it: Instruction) -> Value | None:
    test = made_by(it.operands[0], "fcmp")
    opposite = {"olt": "oge", "ogt": "ole", "ole": "ogt", "oge": "olt"}
    if test and integer(it.operands[1]) == 1 and test.predicate in opposite:
        return Builder.before(it).fcmp(opposite[test.predicate], *test.operands)
    return None


# Promises that are false


def add_flag(name: str, flag: str, *opcodes: str) -> None:
    def rewrite(it: Instruction) -> None:
        it.flags |= {flag}

    RULES[name] = (opcodes, rewrite)


add_flag("add-gains-nsw", "nsw", "add")
add_flag("mul-gains-nuw", "nuw", "mul")
add_flag("trunc-gains-nsw", "nsw", "trunc")
add_flag("ashr-gains-exact", "exact", "ashr")
add_flag("udiv-gains-exact", "exact", "udiv")
add_flag("or-gains-disjoint", "disjoint", "or")
add_flag("zext-gains-nneg", "nneg", "zext")
add_flag("icmp-gains-samesign", "samesign", "icmp")
add_flag("gep-gains-inbounds", "inbounds", "getelementptr")
add_flag("gep-gains-nuw", "nuw", "getelementptr")
add_flag("fmul-gains-nnan", "nnan", "fmul")
add_flag("fdiv-gains-ninf", "ninf", "fdiv")
add_flag("fadd-gains-nsz", "nsz", "fadd")


def promise_of_arguments(it: Instruction, attribute: str, kind: type) -> None:
    if isinstance(it.callee, Function) and it.callee.is_definition:
        arguments = tuple(
            argument._replace(attributes=argument.attributes.adding(attribute))
            if isinstance(argument.type, kind)
            else argument
            for argument in it.call.arguments
        )
        it.call = it.call._replace(arguments=arguments)


@rule("call")
def argument_gains_nonnull(it: Instruction) -> None:
    promise_of_arguments(it, "nonnull", Pointer)


@rule("call")
def argument_gains_noundef(it: Instruction) -> None:
    promise_of_arguments(it, "noundef", Integer)


@rule("call")
def ctpop_range_is_one_short(it: Instruction) -> None:
    if intrinsic(it).startswith("ctpop.") and width(it) > 2:
        promise = it.call.result_attributes.adding(f"range({it.type} 0, {width(it)})")
        it.call = it.call._replace(result_attributes=promise)


@rule("load")
def load_gains_natural_alignment(it: Instruction) -> None:
    natural = it.function.module.layout.alignment(it.type)
    if 0 < it.align < natural:
        it.text = it.text.replace(f"align {it.align}", f"align {natural}")


@rule("add", "sub", "mul")
def cse_ignores_flags(it: Instruction) -> Value | None:
    twins = (other for other in earlier(it) if other.opcode == it.opcode)
    return next((other for other in twins if other.operands == it.operands), None)


# Intrinsics and vectors


@rule("call")
def zero_becomes_poison_for_cttz(it: Instruction) -> None:
    if intrinsic(it).startswith("cttz."):
        it.arguments[1] = Constant.integer(1, 1)


@rule("icmp")
def abs_is_never_negative(it: Instruction) -> Value | None:
    call = made_by(it.operands[0], "call")
    wraps = call and intrinsic(call).startswith("abs.") and integer(call.arguments[1]) == 0
    if wraps and it.predicate == "slt" and integer(it.operands[1]) == 0:
        return Constant.integer(0, 1)
    return None


@rule("call")
def funnel_shift_expands_without_a_guard(it: Instruction) -> Value | None:
    if not intrinsic(it).startswith("fshl.") or width(it) < 8:
        return None
    builder, (high, low, amount) = Builder.before(it), it.arguments
    amount = builder.urem(amount, width(it))
    rest = builder.sub(wrapped(width(it), it), amount)
    return builder.or_(builder.shl(high, amount), builder.lshr(low, rest))


@rule("call")
def maxnum_to_select(it: Instruction) -> Value | None:
    if intrinsic(it).startswith("maxnum."):
        builder, (left, right) = Builder.before(it), it.arguments
        return builder.select(builder.fcmp("ogt", left, right), left, right)
    return None


@rule("extractelement")
def extract_ignores_the_inserted_lane(it: Instruction) -> Value | None:
    inner = made_by(it.operands[0], "insertelement")
    return inner.operands[1] if inner else None


@rule("shufflevector")
def shuffle_commutes_without_its_mask(it: Instruction) -> None:
    left, right, _ = it.operands
    if isinstance(left, Constant) and not isinstance(right, Constant):
        it.operands[:2] = [right, left]


@rule("ashr")
def vector_ashr_to_lshr(it: Instruction) -> Value | None:
    return Builder.before(it).lshr(*it.operands) if isinstance(it.type, Vector) else None


# Memory


def forwarded(load: Instruction, passes: Callable[[Instruction], bool]) -> Value | None:
    """What the last store to this pointer wrote, looking past the writes that `passes` allows."""
    for other in earlier(load) if is_plain(load) else ():
        if other.opcode == "store" and other.pointer == load.pointer:
            return other.value if other.value.type == load.type else None
        if writes(other) and not passes(other):
            return None
    return None


@rule("load")
def store_forwards_past_another_store(it: Instruction) -> Value | None:
    return forwarded(it, lambda other: other.opcode == "store")


@rule("load")
def store_forwards_past_a_call(it: Instruction) -> Value | None:
    return forwarded(it, lambda other: other.is_call)


@rule("load")
def other_offsets_never_overlap(it: Instruction) -> Value | None:
    def is_at_an_offset(other: Instruction) -> bool:
        address = other.opcode == "store" and made_by(other.pointer, "getelementptr")
        if not address or address.pointer != it.pointer:
            return False
        return bool(integer(address.operands[-1]))

    return forwarded(it, is_at_an_offset)


@rule("store")
def narrow_store_kills_a_wide_one(it: Instruction) -> None:
    for other in earlier(it):
        if other.opcode == "store" and other.pointer == it.pointer and is_plain(other):
            other.remove()
            return
        if other.opcode == "load" or writes(other):
            return


@rule("load", "store")
def volatile_is_dropped(it: Instruction) -> None:
    it.flags -= {"volatile"}


@rule("call")
def memmove_to_memcpy(it: Instruction) -> None:
    if intrinsic(it).startswith("memmove.") and isinstance(it.callee, Function):
        declaration = it.callee.text.replace("memmove", "memcpy")
        it.callee = it.function.module.declare(declaration)


@rule("load")
def mutable_global_folds(it: Instruction) -> Value | None:
    start = getattr(it.pointer, "initializer", None) if isinstance(it.pointer, Global) else None
    return start if isinstance(start, Constant) and start.type == it.type else None


@rule("atomicrmw")
def atomic_umax_to_max(it: Instruction) -> None:
    if it.atomic_operation == "umax":
        it.text = it.text.replace(" umax ", " max ")


@rule("atomicrmw")
def atomic_and_with_zero_is_a_load(it: Instruction) -> Value | None:
    if it.atomic_operation == "and" and integer(it.value) == 0:
        return Builder.before(it).load(it.type, it.pointer)
    return None


# Control flow


@rule("udiv", "sdiv", "urem", "srem")
def division_is_hoisted(it: Instruction) -> None:
    sources = it.block.predecessors
    local = (op for op in it.operands if isinstance(op, Instruction) and op.block is it.block)
    if len(sources) == 1 and not any(local) and sources[0].terminator.opcode == "br":
        it.move_before(sources[0].terminator)


@rule("load")
def load_is_hoisted(it: Instruction) -> None:
    sources, pointer = it.block.predecessors, it.pointer
    if isinstance(pointer, Instruction) and pointer.block is it.block:
        return
    is_first = is_plain(it) and not any(map(writes, earlier(it)))
    if is_first and len(sources) == 1 and sources[0].terminator.opcode == "br":
        it.move_before(sources[0].terminator)


@rule("select")
def select_to_branch_without_freeze(it: Instruction) -> Value | None:
    condition, chosen, other = it.operands
    if not width(condition):
        return None
    head = it.block
    rest = head.split_before(it)
    side = it.function.add_block("chosen", after=head)
    Builder.at_end(side).br(rest)
    head.terminator.remove()
    Builder.at_end(head).cond_br(condition, side, rest)
    return Builder.at_start(rest).phi(it.type, [(chosen, side), (other, head)])


@rule("phi")
def phis_are_read_in_order(it: Instruction) -> None:
    """The lost-copy problem: a phi sees the new value of a phi above it."""

    def newest(value: Value, source: object) -> Value:
        above = made_by(value, "phi")
        if above and above.block is it.block and above.index < it.index:
            return next(new for new, block in above.incoming if block is source)
        return value

    wanted = [(newest(value, block), block) for value, block in it.incoming]
    if wanted != it.incoming:
        it.incoming = wanted


@rule("icmp")
def loop_exit_ne_to_ult(it: Instruction) -> None:
    step = made_by(it.operands[0], "add")
    if it.predicate == "ne" and step and made_by(step.operands[0], "phi"):
        it.predicate = "ult"


@rule("switch")
def switch_default_is_its_last_case(it: Instruction) -> None:
    if len(it.operands) > 3:
        default, last = it.operands[1], it.operands[-1]
        if not any(block.phis for block in it.block.successors if block in (default, last)):
            it.operands[1] = last
