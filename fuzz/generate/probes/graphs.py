"""Control flow with no structure: shared and repeated edges, several exits, irreducible loops."""

from __future__ import annotations

from .draft import Draft, Value
from .expressions import condition, leaf, small
from .shapes import BOOL
from .statements import statements


def _terminator(draft: Draft, value: Value, targets: list[str]) -> None:
    labels = [f"label %{target}" for target in targets]
    if len(targets) == 1:
        draft.do(f"br {labels[0]}")
    elif len(targets) == 2:
        test = value if value.shape is BOOL and draft.chance(0.7) else condition(draft)
        draft.do(f"br {test}, {labels[0]}, {labels[1]}", test)
    else:
        cases = (f"    {value.shape} {n}, {label}\n" for n, label in enumerate(labels[1:]))
        draft.do(f"switch {value}, {labels[0]} [\n{''.join(cases)}  ]")


def tangle(draft: Draft) -> Value:
    """Each block has a phi, and hands a value on to the phis of its successors."""
    of = draft.pick((draft.integer.lane, draft.integer.lane, BOOL))
    labels = [draft.fresh("block") for _ in range(draft.pick((2, 3, 3, 4, 5)))]
    incoming: dict[str, list[str]] = {label: [] for label in labels}
    phis: dict[str, tuple[int, Value]] = {}

    def go_on(value: Value, ahead: list[str]) -> None:
        targets = [draft.pick(ahead[:1] + ahead)]
        for _ in range(draft.pick((0, 1, 1, 1, 2))):
            targets.append(draft.pick(labels if draft.chance(0.3) else ahead))
        if draft.chance(0.5):
            targets.reverse()
        handed = {target: value if draft.chance(0.6) else leaf(draft, of) for target in targets}
        _terminator(draft, value, targets)
        for target in targets:
            incoming[target].append(f"[ {handed[target].text}, %{draft.block} ]")

    go_on(small(draft, of), labels)
    for index, label in enumerate(labels):
        draft.begin(label)
        phi = Value(of, draft.fresh())
        phis[label] = len(draft.lines), phi
        if label != labels[-1]:
            values = len(draft.values)
            draft.values.append(phi)
            with draft.scope():
                statements(draft, 0, (0, 0, 1))
            go_on(phi if draft.chance(0.4) else small(draft, of), labels[index + 1 :])
            draft.forget_since(values)
    for label, (line, phi) in reversed(phis.items()):
        text = f"phi {of} {', '.join(incoming[label])}" if incoming[label] else f"freeze {of} 0"
        draft.lines.insert(line, f"  {phi.text} = {text}")
    return draft.offer(phis[labels[-1]][1])
