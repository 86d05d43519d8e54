import pytest

from irlink.ir.syntax.spans import joined, patched, spliced


def test_spans_are_places_in_the_text_as_given_in_any_order():
    edits = [(8, 10, "%other"), (0, 3, "sub"), (12, 14, "")]
    assert patched("add i32 %a, %b", edits) == "sub i32 %other, "


def test_insertions_keep_their_order_and_come_before_a_replacement_at_the_same_place():
    assert patched("xy", [(1, 2, "Y"), (1, 1, "b"), (1, 1, "a")]) == "xbaY"


def test_overlapping_edits_are_refused():
    with pytest.raises(ValueError, match="overlaps"):
        patched("abcdef", [(0, 3, "x"), (2, 4, "y")])


@pytest.mark.parametrize(
    ("text", "edits", "expected"),
    [
        ("add i32%x,%y", [(7, 9, "5"), (10, 12, "6")], "add i32 5,6"),
        ('i8%"a"to', [(2, 6, "3")], "i8 3 to"),
        ("a(b)c", [(1, 4, "")], "a c"),
        ('"a""b"', [(0, 3, "x"), (3, 6, "y")], "x y"),
        ("@llvm.a.i8(", [(6, 7, "bc"), (10, 10, ".p0")], "@llvm.bc.i8.p0("),
    ],
)
def test_tokens_that_were_apart_stay_apart(text, edits, expected):
    assert patched(text, edits) == expected


def test_other_languages_get_no_space():
    assert spliced('mov $"a",%eax', [(5, 8, "b")]) == "mov $b,%eax"


def test_pieces_get_a_space_just_where_they_need_one():
    assert joined(["i32", "", "5", ",", "%y", ""]) == "i32 5,%y"
