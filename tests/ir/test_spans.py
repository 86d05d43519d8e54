import pytest

from irlink.ir.syntax.spans import patched


def test_spans_are_places_in_the_text_as_given_in_any_order():
    edits = [(8, 10, "%other"), (0, 3, "sub"), (12, 14, "")]
    assert patched("add i32 %a, %b", edits) == "sub i32 %other, "


def test_insertions_keep_their_order_and_come_before_a_replacement_at_the_same_place():
    assert patched("xy", [(1, 2, "Y"), (1, 1, "b"), (1, 1, "a")]) == "xbaY"


def test_overlapping_edits_are_refused():
    with pytest.raises(ValueError, match="overlaps"):
        patched("abcdef", [(0, 3, "x"), (2, 4, "y")])
