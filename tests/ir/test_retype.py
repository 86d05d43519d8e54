"""Renaming a type leaves alone the values and labels that are spelled like it."""

from irlink.ir.retype import rename_types

SOURCE = """{T} = type {{ i32 }}
{L} = type {{ ptr }}
declare void @use({T}, metadata)
define {T} @f({T} %a, i1 %c) {{
entry:
  %T = insertvalue {T} %a, i32 1, 0
  %p = alloca [2 x {L}]
  call void @use({T} %T, metadata {T} %T)
  br i1 %c, label %L, label %L
L:
  %r = phi {T} [ %T, %entry ], [ %T, %entry ]
  store ptr blockaddress(@f, %L), ptr %p
  ret {T} %T
}}
"""


def test_only_types_are_renamed():
    renamed = rename_types(SOURCE.format(T="%T", L="%L"), {"T": "T.1", "L": "L.1"})
    assert renamed == SOURCE.format(T="%T.1", L="%L.1")
