"""A scenario with Enzyme calls. Its functions are polynomials, whose derivatives are exact."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from hypothesis import strategies as st

from .body import Body
from .program_builder import HOMES, ProgramBuilder, scenario, some
from .source import BYTES, Symbol, pointer

# `differences` relies on these two bounds.
ARRAY_LENGTH = 2
HIGHEST_DEGREE = 4

_ARRAY, _DOUBLES = f"[{ARRAY_LENGTH} x double]", pointer("double")
_VARIABLES = 2 + ARRAY_LENGTH  # x, y and the elements of w


class _Polynomial(NamedTuple):
    """`f(x, y, w, n)`: the sum of the terms, each a product of variables."""

    terms: list[list[int]]
    repeats: bool  # the sum is taken n times, in a loop that keeps it in an alloca
    branches: bool  # for an odd n there is another return, which negates it

    def write(self, body: Body) -> None:
        x, y, w, n = body.parameters
        places = (f"getelementptr double, {_DOUBLES} {w}, i64 {i}" for i in range(ARRAY_LENGTH))
        variables = [x, y, *(body.load(body.value(place), "double") for place in places)]
        total = "1.0"
        for factors in self.terms:
            term = variables[factors[0]]
            for factor in factors[1:]:
                term = body.value(f"fmul double {term}, {variables[factor]}")
            total = body.value(f"fadd double {total}, {term}")
        if self.repeats:
            slot = body.alloca("double")
            body.store("0.0", slot, "double")
            with body.loop(n):
                more = body.value(f"fadd double {body.load(slot, 'double')}, {total}")
                body.store(more, slot, "double")
            total = body.load(slot, "double")
        if self.branches:
            odd, even = body.fresh(), body.fresh()
            body.do(f"br i1 {body.value(f'trunc i64 {n} to i1')}, label {odd}, label {even}")
            body.begin(odd)
            body.do(f"ret double {body.value(f'fneg double {total}')}")
            body.begin(even)
        body.do(f"ret double {total}")

    def gradient(self, point: list[int], n: int) -> list[int]:
        slopes = [0] * _VARIABLES
        scale = (n if self.repeats else 1) * (-1 if self.branches and n % 2 else 1)
        for factors in self.terms:
            for index, variable in enumerate(factors):
                others = factors[:index] + factors[index + 1 :]
                slopes[variable] += scale * prod(point[other] for other in others)
        return slopes


class _Site(NamedTuple):
    width: int  # 0 for reverse mode
    marker: str
    y: str  # "const", "active", or "x": constant, but the very value that is passed as x
    is_w_active: bool
    n: int
    are_known: bool  # whether the arguments are constants


def _marker(act: Body, spelling: str, name: str, is_default: bool = False) -> list[str]:
    if spelling == "none" and is_default:
        return []
    if spelling == "metadata":
        return [f'metadata !"enzyme_{name}"']
    symbol = act.source.use(Symbol(f"@enzyme_{name}", "i32"))
    return [symbol.address if spelling == "address" else f"i32 {act.load(symbol.reference, 'i32')}"]


def _array(act: Body, values: list[int]) -> str:
    slot = act.alloca(_ARRAY)
    act.store(f"[{', '.join(f'double {value}.0' for value in values)}]", slot, _ARRAY)
    return act.field(_ARRAY, slot, 0)


def _differentiate(
    builder: ProgramBuilder, act: Body, function: Symbol, f: _Polynomial, site: _Site
) -> None:
    point = [2, 2 if site.y == "x" else 3, *range(5, 5 + ARRAY_LENGTH)]
    x, y = (f"{v}.0" if site.are_known else act.hidden(f"{v}.0", "double") for v in point[:2])
    is_active = [True, site.y == "active", *[site.is_w_active] * ARRAY_LENGTH]
    slopes = [slope * on for slope, on in zip(f.gradient(point, site.n), is_active, strict=True)]
    seeds = [[lane + index + 1 for index in range(_VARIABLES)] for lane in range(site.width)]
    shadows = [_array(act, seed[2:]) for seed in seeds or [[0] * _VARIABLES]]

    operands = [*_marker(act, site.marker, "width"), f"i64 {site.width}"] if site.width > 1 else []
    for index, value in enumerate((x, x if site.y == "x" else y)):
        activity = "const" if not is_active[index] else "dup" if site.width else "out"
        operands += [*_marker(act, site.marker, activity, is_active[index]), f"double {value}"]
        operands += [f"double {seed[index]}.0" for seed in seeds if is_active[index]]
    operands += _marker(act, site.marker, "dup" if site.is_w_active else "const", site.is_w_active)
    operands += [f"{_DOUBLES} {w}" for w in [_array(act, point[2:]), *shadows * site.is_w_active]]
    operands += _marker(act, site.marker, "const", is_default=True)
    operands.append(f"i64 {site.n if site.are_known else act.hidden(site.n)}")

    along_seeds = [sum(map(prod, zip(seed, slopes, strict=True))) for seed in seeds]
    expected = along_seeds or slopes[: 1 + is_active[1]]
    result = "double" if len(expected) == 1 else f"{{ {', '.join(['double'] * len(expected))} }}"
    name = f"@__enzyme_{'fwddiff' if site.width else 'autodiff'}{len(expected)}"
    callee = function.cast().removeprefix(BYTES + " ")
    returned = act.call(Symbol(name, result, (BYTES, "...")), callee, *operands)
    parts = (act.value(f"extractvalue {result} {returned}, {i}") for i in range(len(expected)))
    seen = [returned] if len(expected) == 1 else list(parts)
    if not site.width:
        seen.append(act.load(shadows[0], "double"))
        expected.append(slopes[2])
    for value, slope in zip(seen, expected, strict=True):
        builder.show(act, "derivative", act.value(f"fptosi double {value} to i64"), slope)


_TERMS = st.lists(st.integers(0, _VARIABLES - 1), min_size=1, max_size=HIGHEST_DEGREE)
_SITES = st.builds(
    _Site,
    st.sampled_from((0, 1, 0, 2)),
    st.sampled_from(("metadata", "load", "address", "none")),
    st.sampled_from(("const", "active", "x")),
    st.booleans(),
    st.integers(1, 3),
    st.booleans(),
)


@scenario(
    user=HOMES,
    polynomial=st.builds(_Polynomial, some(_TERMS), st.booleans(), st.booleans()),
    sites=some(_SITES),
)
def enzyme_call(
    builder: ProgramBuilder, user: int, polynomial: _Polynomial, sites: list[_Site]
) -> None:
    act = builder.act(user)
    symbol = Symbol(act.source.local("f"), "double", ("double", "double", _DOUBLES, "i64"))
    polynomial.write(Body(act.source, symbol, "internal"))
    for site in sites:
        _differentiate(builder, act, symbol, polynomial, site)
