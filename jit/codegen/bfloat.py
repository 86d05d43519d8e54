"""The functions that LLVM's code calls to round to bfloat. libgcc has them only from GCC 13."""

from __future__ import annotations

from irlink.ir.module import Module
from irlink.ir.target import architecture

# By architecture, the letter that each wider type has in a helper's name.
_WIDER_TYPES = {
    "x86_64": {"d": "double", "x": "x86_fp80", "t": "fp128"},
    "aarch64": {"d": "double", "t": "fp128"},
}
# `%bits` are those of a float. This rounds to the nearest, and to even in a tie.
_FROM_BITS = """
  %high = lshr i32 %bits, 16
  %odd = and i32 %high, 1
  %bias = add i32 %odd, 32767
  %sum = add i32 %bits, %bias
  %rounded = lshr i32 %sum, 16
  %quiet = or i32 %high, 64
  %magnitude = and i32 %bits, 2147483647
  %is_nan = icmp ugt i32 %magnitude, 2139095040
  %wide = select i1 %is_nan, i32 %quiet, i32 %rounded
  %short = trunc i32 %wide to i16
  %result = bitcast i16 %short to bfloat
  ret bfloat %result"""
# Rounding to the nearest twice could go wrong near a tie. Rounding to an odd float first can't.
_TO_ODD_BITS = """
  %near = fptrunc {type} %x to float
  %back = fpext float %near to {type}
  %is_above = fcmp ogt {type} %back, %x
  %is_inexact = fcmp one {type} %back, %x
  %near_bits = bitcast float %near to i32
  %is_negative = icmp slt i32 %near_bits, 0
  %is_further = xor i1 %is_above, %is_negative
  %step = zext i1 %is_further to i32
  %toward_zero = sub i32 %near_bits, %step
  %sticky = or i32 %toward_zero, 1
  %bits = select i1 %is_inexact, i32 %sticky, i32 %near_bits"""


def add_helpers(module: Module, triple: str) -> None:
    """Do this after optimising: no IR refers to them."""
    wider = _WIDER_TYPES.get(architecture(triple))
    if wider is None or "bfloat" not in (text := str(module)):
        return
    starts = {"s": ("float", "%bits = bitcast float %x to i32")}
    for letter, type_ in wider.items():
        if type_ in text:
            starts[letter] = type_, _TO_ODD_BITS.format(type=type_)
    for letter, (type_, start) in starts.items():
        if (name := f"__trunc{letter}fbf2") not in module.symbols:
            module.add(f"define internal bfloat @{name}({type_} %x) {{ {start} {_FROM_BITS}\n}}")
