"""Trees of operations. Operands are often shared, alike or constant, as a rewrite needs them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .draft import Draft, Form, Value
from .operations import INTEGER_PREDICATES, Operation, menu
from .shapes import BOOL, Shape


def form_of(draft: Draft, operation: Operation, of: Shape) -> Form | None:
    return operation.make(draft, of) if operation.since <= draft.probe.llvm else None


def _chosen(draft: Draft, of: Shape, user: Operation | None) -> tuple[Operation, Form]:
    family = draft.pick(("", "", *user.families[:1], *user.families)) if user else ""
    options = menu(of, family)
    if draft.chance(0.15) and user and family and user in options:
        options = [user]
    while True:
        operation = draft.pick(options)
        if form := form_of(draft, operation, of):
            return operation, form
        options = menu(of)


def _below(value: Value) -> Iterator[Value]:
    for operand in value.operands:
        yield operand
        yield from _below(operand)


def leaf(draft: Draft, of: Shape, role: str = "") -> Value:
    is_constant = draft.chance(0.75 if role else 0.4)
    return draft.constant(of, role) if is_constant else draft.variable(of)


def twin(draft: Draft, value: Value) -> Value:
    """The same operation again, with its own flags, and perhaps another operand or order."""
    assert value.form
    operands, roll = list(value.operands), draft.choices.fraction()
    index = draft.pick(range(len(operands)))
    if roll < 0.65:
        old, role = operands[index], value.form.roles[index]
        is_constant = not old.text.startswith("%")
        operands[index] = (
            draft.constant(old.shape, role) if is_constant else draft.parameter(old.shape)
        )
    elif roll < 0.8 and len(operands) > 1 and operands[-1].shape is operands[-2].shape:
        operands[-2:] = operands[-1], operands[-2]
    return draft.apply(value.shape, value.form, operands)


def _beside(
    draft: Draft, of: Shape, role: str, siblings: Sequence[Value], depth: int, user: Operation
) -> Value:
    roll = draft.choices.fraction()
    if roll < 0.28:
        kin = [value for sibling in siblings for value in _below(sibling) if value.shape is of]
        if kin := [value for value in kin if value not in siblings]:
            return draft.pick(kin)
    elif roll < 0.48 and (alike := [value for value in siblings if value.shape is of]):
        if roll < 0.33:
            return alike[-1]
        if alike[-1].form:
            return twin(draft, alike[-1])
    elif roll < 0.58 and depth and not role:
        return expression(draft, of, depth, user)
    if roll > 0.68 or role:
        return draft.constant(of, role) if roll > 0.68 else leaf(draft, of, role)
    return leaf(draft, of) if roll < 0.48 else draft.variable(of)


def expression(draft: Draft, of: Shape, depth: int, user: Operation | None = None) -> Value:
    if depth <= 0:
        return draft.constant(of) if draft.chance(0.03) else draft.variable(of)
    operation, form = _chosen(draft, of, user)
    # One operand goes deep, mostly the first. The others are chosen to go with it.
    deep = draft.pick((0,) * 4 * len(form.operands) + tuple(range(len(form.operands))) * 2)
    needs_depth = form.roles[deep] == "made" or (operation.name == "select" and not deep)
    inner = max(depth - 1, needs_depth and draft.chance(0.85))
    operands = {deep: expression(draft, form.operands[deep], inner, operation)}
    for index, wanted in enumerate(form.operands):
        if index != deep:
            siblings, role = list(operands.values()), form.roles[index]
            operands[index] = _beside(draft, wanted, role, siblings, depth - 1, operation)
    return draft.apply(of, form, [operands[index] for index in range(len(operands))])


def small(draft: Draft, of: Shape) -> Value:
    """An operand for a statement."""
    depth = draft.pick((0, 0, 0, 1, 1, 2))
    return expression(draft, of, depth) if depth else leaf(draft, of)


def of_constants(draft: Draft, of: Shape) -> Value:
    """Work for a constant folder."""
    _, form = _chosen(draft, of, None)
    pairs = zip(form.operands, form.roles, strict=False)
    return draft.apply(of, form, [draft.constant(wanted, role) for wanted, role in pairs])


def condition(draft: Draft) -> Value:
    """Often much like an earlier one, which may seem to imply it."""
    earlier = [value for value in draft.values if value.shape is BOOL and value.form]
    if draft.chance(0.35) and earlier:
        first = draft.pick(earlier)
        if draft.chance(0.3):
            return first
        if first.form and first.form.text.startswith("icmp") and draft.chance(0.6):
            words = first.form.text.split(" ", 2)
            words[1] = f"$f{draft.pick(INTEGER_PREDICATES)}"
            first = replace(first, form=first.form._replace(text=" ".join(words)))
        return twin(draft, first)
    return expression(draft, BOOL, draft.pick((0, 1, 1, 1, 1, 2)))


def any_shape(draft: Draft) -> Shape:
    integer, (narrow, _, wide) = draft.integer, draft.widths
    others = (integer.like("int", narrow), integer.like("int", wide), integer.lane)
    return draft.pick((*[integer] * 8, *[draft.real] * 3, *others, integer.like("int", 1)))
