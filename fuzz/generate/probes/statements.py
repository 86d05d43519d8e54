"""Branches, loops and calls, with expressions and accesses in them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from . import memory, promises
from .draft import Draft, Value
from .expressions import any_shape, condition, expression, leaf, small, twin
from .operations import INTEGER_PREDICATES, WRAPPING
from .shapes import BOOL, POINTER, Shape, edge_number, shape, spelled

# How many more branches, loops or calls may be nested in this one.
Statement = Callable[[Draft, int], object]


def _compute(draft: Draft, _: int) -> None:
    earlier = [value for value in draft.values if value.form]
    if earlier and draft.chance(0.3):
        twin(draft, draft.pick(earlier))
    else:
        expression(draft, any_shape(draft), draft.pick((1, 1, 2)))


def _access(draft: Draft, _: int) -> None:
    memory.access(draft)


def assume(draft: Draft, _: int = 0) -> None:
    test = condition(draft)
    draft.do(f"call {draft.declare('void', 'llvm.assume', 'i1')}({test})", test)


def leave_if(draft: Draft, _: int = 0) -> None:
    """A call that may not return, so that nothing can be moved across it."""
    test, name = condition(draft), draft.pick(("exit_if", "throw_if"))
    draft.do(f"call {draft.declare('void', name, 'i1')}({test})", test)


def _read_input(draft: Draft, _: int) -> None:
    """Calls from outside that look alike, and give different results."""
    of = draft.integer.lane
    text = f"call {draft.declare(of, f'input.{of.suffix}')}()"
    for _ in range(draft.pick((1, 2))):
        value = draft.assign(of, text)
    if draft.chance(0.3):
        del draft.unused[value]


def statements(draft: Draft, nesting: int, counts: Sequence[int] = (0, 0, 1, 1, 2)) -> None:
    simple: list[Statement] = [*[_compute] * 6, assume, leave_if, _read_input]
    simple += [_access] * (20 if draft.places else 4)
    nested: list[Statement] = [branch, branch, branch, switch, loop, call] if nesting > 0 else []
    for _ in range(draft.pick(counts)):
        draft.pick(simple + nested)(draft, nesting - 1)


def _arm(draft: Draft, label: str, of: Shape, end: str, nesting: int) -> list[tuple[Value, str]]:
    """What the phi at `end` gets from it, if it gets there."""
    draft.begin(label)
    with draft.scope():
        statements(draft, nesting)
        value = small(draft, of)
        draft.unused.pop(value, None)
    if (roll := draft.choices.fraction()) < 0.1:
        if roll < 0.04:
            draft.do("unreachable")
        else:
            draft.leave()
        return []
    draft.do(f"br label %{end}")
    return [(value, draft.block)]


def _join(draft: Draft, label: str, of: Shape, incoming: Sequence[tuple[Value, str]]) -> Value:
    draft.begin(label)
    if not incoming:
        return draft.variable(of)
    pairs = ", ".join(f"[ {value.text}, %{block} ]" for value, block in incoming)
    return draft.assign(of, f"phi {of} {pairs}", *(value for value, _ in incoming))


def branch(draft: Draft, nesting: int) -> Value:
    of, test = draft.pick((any_shape(draft), draft.integer, BOOL)), condition(draft)
    end, labels = draft.fresh("end"), [draft.fresh("then"), draft.fresh("else")]
    incoming = []
    if draft.chance(0.5):
        incoming.append((leaf(draft, of), draft.block))
        labels[draft.pick((1, 1, 0))] = end
    draft.do(f"br {test}, label %{labels[0]}, label %{labels[1]}", test)
    for label in labels:
        incoming += _arm(draft, label, of, end, nesting) if label != end else []
    return _join(draft, end, of, incoming)


def switch(draft: Draft, nesting: int) -> Value:
    of, subject = any_shape(draft), expression(draft, draft.integer.lane, draft.pick((0, 0, 1)))
    count, first = draft.pick((1, 2, 3, 3, 4, 5)), edge_number(draft.choices, subject.shape)
    stride = draft.pick((1, 1, 1, 2, 4, 0, 0))
    numbers = [
        first + index * stride if stride else edge_number(draft.choices, subject.shape)
        for index in range(count)
    ]
    end, labels = draft.fresh("end"), [draft.fresh("default")]
    cases = []
    for number in dict.fromkeys(spelled(subject.shape, number) for number in numbers):
        labels.append(draft.pick(labels) if draft.chance(0.25) else draft.fresh("case"))
        cases.append(f"    {subject.shape} {number}, label %{labels[-1]}\n")
    is_table, incoming = draft.chance(0.5), []
    text = f"switch {subject}, label %{labels[0]} [\n{''.join(cases)}  ]"
    if draft.chance(0.3):  # some edges go straight to the phi
        direct = draft.pick(labels)
        incoming += [(leaf(draft, of), draft.block)] * labels.count(direct)
        labels = [label for label in labels if label != direct]
        text = re.sub(rf"%{direct}\b", f"%{end}", text)
    draft.do(text, subject)
    for label in dict.fromkeys(labels):
        if is_table:
            draft.begin(label)
            draft.do(f"br label %{end}")
            incoming.append((draft.constant(of), label))
        else:
            incoming += _arm(draft, label, of, end, 0)
    return _join(draft, end, of, incoming)


def _test_counter(draft: Draft, counter: Value, bound: Value, goes_on: str, ends: str) -> None:
    predicate = draft.pick(("ne", "eq", "ult", "slt", "sgt") * 2 + INTEGER_PREDICATES)
    test = draft.assign(BOOL, f"icmp {predicate} {counter}, {bound.text}", counter, bound)
    first, second = (ends, goes_on) if predicate == "eq" else (goes_on, ends)
    draft.do(f"br {test}, label %{first}, label %{second}", test)


def _walk(draft: Draft, base: Value, counter: Value) -> None:
    """Accesses to the counter's element of an array."""
    pointer, flags = Value(POINTER, draft.fresh("%p")), draft.pick(("", "inbounds "))
    draft.do(f"{pointer.text} = getelementptr {flags}{memory.usual(draft)}, {base}, {counter}")
    draft.places.append(pointer)
    accesses = draft.pick((("load",), ("store",), ("load", "store")))
    if "load" in accesses:
        memory.load(draft, pointer)
    if "store" in accesses:
        memory.store(draft, pointer)


def loop(draft: Draft, nesting: int) -> Value:
    """A counter, and up to two more values that go round. It is tested at the top or the bottom."""
    of = shape("int", max(draft.widths[1], 4), 0)
    start = draft.literal(of, 0) if draft.chance(0.5) else leaf(draft, of)
    bound = draft.variable(of) if draft.chance(0.6) else draft.literal(of, draft.pick(range(9)))
    stride = draft.pick((1, 1, 1, 1, 1, -1, -1, 2, 3))
    carried = draft.pick((of, of, any_shape(draft)))
    firsts = [start, *(leaf(draft, carried) for _ in range(draft.pick((0, 1, 1, 1, 2, 2))))]
    bases = [memory.place(draft) for _ in range(draft.pick((0, 0, 0, 1, 1, 2)))]
    head, end, before = draft.fresh("loop"), draft.fresh("end"), draft.block
    draft.do(f"br label %{head}", *firsts, bound)
    draft.begin(head)
    line = len(draft.lines)
    phis = [draft.offer(Value(first.shape, draft.fresh())) for first in firsts]
    is_tested_first = draft.chance(0.35)
    if is_tested_first:
        _test_counter(draft, phis[0], bound, body := draft.fresh("body"), end)
        draft.begin(body)
    with draft.scope():
        for base in bases:
            _walk(draft, base, phis[0])
        statements(draft, nesting, (0, 0, 1, 1, 2) if draft.places else (0, 0, 0, 1, 1, 2))
        if draft.chance(0.15):
            test, out, on = condition(draft), draft.fresh("break"), draft.fresh("body")
            draft.do(f"br {test}, label %{out}, label %{on}", test)
            draft.begin(out)
            draft.observe(phis[-1])
            draft.leave()
            draft.begin(on)
        nexts = [_next(draft, phi, phis) for phi in phis[1:]]
        flags = draft.pick(WRAPPING if stride > 0 else WRAPPING[:6])
        nexts.insert(0, draft.assign(of, f"add {flags}{phis[0]}, {stride}"))
        for value in (*nexts, *phis):
            draft.unused.pop(value, None)
    latch = draft.block
    if is_tested_first:
        draft.do(f"br label %{head}")
    else:
        _test_counter(draft, draft.pick((nexts[0], nexts[0], phis[0])), bound, head, end)
    draft.lines[line:line] = [
        f"  {phi.text} = phi {phi.shape} [ {first.text}, %{before} ], [ {later.text}, %{latch} ]"
        for phi, first, later in zip(phis, firsts, nexts, strict=True)
    ]
    draft.begin(end)
    results = phis if is_tested_first or draft.chance(0.4) else nexts
    for value in results[1:]:
        draft.offer(value)
    return results[-1]


def _next(draft: Draft, phi: Value, phis: Sequence[Value]) -> Value:
    """What a value is in the next round: another one's last, a running total, or anything."""
    roll = draft.choices.fraction()
    if roll < 0.2:
        return draft.pick([other for other in phis if other.shape is phi.shape])
    if roll < 0.6:
        names = (
            ("fadd", "fmul") if phi.shape.kind == "float" else ("add", "add", "mul", "xor", "or")
        )
        term = small(draft, phi.shape)
        return draft.assign(phi.shape, f"{draft.pick(names)} {phi}, {term.text}", term)
    return expression(draft, phi.shape, draft.pick((1, 1, 2)))


def _helper(draft: Draft, nesting: int) -> tuple[Draft, Shape, str]:
    """A function to call, with the shape of its result and its calling convention."""
    callee = Draft(draft.probe, draft.probe.symbol("helper"), draft)
    if callee.chance(0.4):
        # It is kept from the callee's values, since it may be the address of a stack slot.
        callee.places.append(callee.parameter(POINTER, is_value=False))
    callee.places += [place for place in draft.places if place.text.startswith("@")]
    if callee.places:
        memory.access(callee)
    statements(callee, nesting)
    result = small(callee, any_shape(callee))
    promises.on_parameters(callee)
    if callee.addresses and callee.chance(0.15):
        callee.promises[callee.addresses[0]] = f"byval({memory.usual(draft)}) align 1 "
    convention = draft.pick(("", "", "", "fastcc "))
    linkage = draft.pick(("internal ", "internal ", "internal ", "", "linkonce_odr ", "weak "))
    suffix = draft.pick(("", "", " noinline", " noinline", " alwaysinline"))
    if linkage == "weak ":
        suffix = ""  # `alwaysinline` would let a pass ignore that it may be replaced
    promise = promises.of_value(callee, result.shape, is_parameter=False)
    callee.finish(result, linkage + convention, promise, suffix + promises.of_function(callee))
    return callee, result.shape, convention


def call(draft: Draft, nesting: int) -> Value:
    """Of a function that is written for it, once or twice."""
    callee, result, convention = _helper(draft, nesting)
    arguments: list[Value] = []
    for _ in range(draft.pick((1, 1, 2))):
        if not arguments or draft.chance(0.6):
            arguments, spellings = [], []
            for parameter in callee.parameters:
                of, declared = parameter.shape, callee.promises[parameter]
                arguments.append(_argument(draft, of, parameter in callee.addresses))
                said = declared if "byval" in declared else promises.of_value(draft, of, True)
                spellings.append(f"{of} {said}{arguments[-1].text}")
        tail = "tail " if draft.chance(0.2) and not draft.slots else ""
        text = f"{tail}call {convention}{result} {callee.reference}({', '.join(spellings)})"
        made = draft.assign(result, text, *arguments)
        if draft.chance(0.2):
            del draft.unused[made]
    return made


def _argument(draft: Draft, of: Shape, is_accessed: bool) -> Value:
    return memory.place(draft) if is_accessed and draft.chance(0.7) else small(draft, of)
