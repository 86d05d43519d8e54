"""Attributes. One that is false for some arguments only leaves the pass free on those."""

from __future__ import annotations

from .draft import Draft
from .shapes import Shape, edge_number, spelled

_OF_POINTERS = ("nonnull", "align 8", "dereferenceable(8)", "dereferenceable_or_null(4)")
_OF_POINTER_PARAMETERS = ("noalias", "noalias", "noalias", "readonly", "writeonly", "nocapture")
_CLASSES = ("nan", "inf", "nan inf", "zero", "nzero", "ninf nnorm nsub nzero", "sub")
_OF_FUNCTIONS = ("nounwind", "willreturn", "mustprogress", "norecurse", "optsize", "minsize")


def of_value(draft: Draft, of: Shape, is_parameter: bool) -> str:
    """With a space after it, or else empty."""
    if not draft.chance(0.25 if of.kind == "pointer" else 0.1):
        return ""
    if draft.chance(0.3) or of.kind == "pair":
        return "noundef "
    if of.kind == "pointer":
        return draft.pick(_OF_POINTERS + (_OF_POINTER_PARAMETERS if is_parameter else ())) + " "
    if of.kind == "float":
        return f"nofpclass({draft.pick(_CLASSES)}) " if draft.probe.llvm >= 17 else ""
    low, high = (spelled(of, edge_number(draft.choices, of)) for _ in range(2))
    is_valid = low != high and of.bits > 1 and draft.probe.llvm >= 19
    return f"range({of.lane} {low}, {high}) " if is_valid else ""


def on_parameters(draft: Draft) -> None:
    for parameter in draft.parameters:
        draft.promises[parameter] = of_value(draft, parameter.shape, is_parameter=True)


def of_function(draft: Draft) -> str:
    return f" {draft.pick(_OF_FUNCTIONS)}" if draft.chance(0.1) else ""
