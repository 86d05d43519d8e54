"""Hypothesis strategies for programs of several modules whose output is known."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from hypothesis import strategies as st

from irlink.support.diagnostics import Error

from . import call_scenarios, enzyme_scenarios, link_scenarios
from .body import Body
from .program_builder import HOMES, MOST_MODULES, ProgramBuilder, Scenario
from .reformat import LAYOUTS, Layout
from .source import Style, Symbol

TRAP_STATUS = 70

_SCENES: dict[str, list[st.SearchStrategy[Scenario]]] = {
    "computation": [link_scenarios.computation],
    "names": [link_scenarios.local_names, link_scenarios.type_names],
    "linkages": [link_scenarios.linkages, link_scenarios.weak_reference, link_scenarios.commons],
    "comdats": [link_scenarios.comdats],
    "aliases": [link_scenarios.aliases],
    "constructors": [link_scenarios.constructors],
    "metadata": [link_scenarios.module_flags],
    "thread-locals": [link_scenarios.thread_local],
    "device-calls": [call_scenarios.device_call, call_scenarios.missing_device],
    "device-pointers": [call_scenarios.device_pointer],
    "callables": [call_scenarios.callable_pair],
    "bridged-callables": [call_scenarios.bridged_callable],
    "kernels": [call_scenarios.kernel, call_scenarios.recursion],
    "enzyme-calls": [enzyme_scenarios.enzyme_call],
}
# These end in a trap, or need more than a native ELF build has.
_ON_REQUEST = frozenset({"enzyme-calls", "comdat-kinds", "trap", "unreachable"})
FEATURES = frozenset({*_SCENES, *_ON_REQUEST, "layout", "link-order", "link-hazards"})
DEFAULT_FEATURES = FEATURES - _ON_REQUEST
# LLVM's inliner can make invalid debug info from a call that has no location.
OPTIMISABLE = DEFAULT_FEATURES - {"link-hazards"}


class Outcome(NamedTuple):
    """What a program prints, and its exit status: 70 after a trap, and below 0 for a signal."""

    output: str
    status: int


@dataclass(frozen=True)
class Program:
    """Linked in this order and with these `options`, the `modules` run to `expected`.

    `whole` is the same program as one module.
    """

    modules: tuple[str, ...]
    expected: Outcome
    options: Mapping[str, bool]
    whole: str = field(repr=False)
    # For each module, the device functions that it calls, with any id that they start with.
    _device_calls: Sequence[Mapping[str, int | None]] = field(repr=False, default=())


def _trap(builder: ProgramBuilder, home: int) -> None:
    name = builder.name("absent")
    builder.options["insert_trap"] = True
    callee = Symbol(f"@{name}", "i64", ("i64",))
    call_scenarios.call_device(builder, builder.act(home), name, callee, "attribute")


def _reach_unreachable(builder: ProgramBuilder, home: int) -> None:
    act = builder.act(home)
    with act.loop(act.hidden(1)):
        act.printf("falling\n")
        act.do("unreachable")
        act.begin(act.fresh())
    builder.lines.append("falling\n")


_ENDINGS = {"trap": _trap, "unreachable": _reach_unreachable}


def _play(builder: ProgramBuilder, scenarios: list[Scenario], ending: Scenario | int) -> Outcome:
    for scenario in scenarios:
        scenario(builder)
    if not isinstance(ending, int) and builder.after:
        ending = 0  # nothing says whether destructors run after a trap
    if not isinstance(ending, int):
        ending(builder)
    main = Body(builder.source(0), Symbol("@main", "i32", ()))
    for act in builder.acts:
        act.do("ret void")
        main.call(act.symbol)
    main.do(f"ret i32 {ending if isinstance(ending, int) else 0}")
    before, after = ([lines[p] for p in sorted(lines)] for lines in (builder.before, builder.after))
    output = "".join([*before, *builder.lines, *reversed(after)])
    return Outcome(output, ending if isinstance(ending, int) else TRAP_STATUS)


def _program(
    features: frozenset[str],
    dialect: str,
    looks: list[tuple[Style, Layout]],
    scenarios: list[Scenario],
    ending: Scenario | int,
) -> Program:
    styles = [
        style if dialect == "mixed" else replace(style, typed_pointers=dialect == "typed")
        for style, _ in looks
    ]
    builder, whole = ProgramBuilder(styles, features), ProgramBuilder(styles[:1], features)
    expected = _play(builder, scenarios, ending)
    _play(whole, scenarios, ending)
    texts = (look[1](source.render()) for look, source in zip(looks, builder.sources, strict=True))
    calls = list(builder.device_calls.values())
    return Program(tuple(texts), expected, builder.options, whole.sources[0].render(), calls)


_STYLES = st.builds(
    Style,
    typed_pointers=st.booleans(),
    values=st.sampled_from(("named", "numbered", "mixed")),
    decorated=st.booleans(),
    debug_info=st.sampled_from((False, False, True)),
    invokes=st.sampled_from((False, False, False, True)),
    shuffled=st.booleans(),
    seed=st.integers(0, 255),
)


def _scenes(features: frozenset[str]) -> list[st.SearchStrategy[Scenario]]:
    return [scenario for name, group in _SCENES.items() if name in features for scenario in group]


def _some(
    scenarios: list[st.SearchStrategy[Scenario]], most: int, least: int = 0
) -> st.SearchStrategy[list[Scenario]]:
    """The simplest scenario is empty, since Hypothesis first tries each part's simplest."""
    empty: st.SearchStrategy[Scenario] = st.just(lambda _: None)
    return st.lists(st.one_of(empty, *scenarios), min_size=least, max_size=most)


def programs(
    features: Iterable[str] = DEFAULT_FEATURES,
    *,
    favour: Iterable[str] = (),
    min_modules: int = 1,
    max_modules: int = MOST_MODULES,
) -> st.SearchStrategy[Program]:
    """Valid programs with a `main`, which use only these features.

    Every program has at least one of the features in `favour`.
    """
    favoured = frozenset(favour)
    chosen = frozenset(features) | favoured
    if unknown := chosen - FEATURES:
        raise Error(f"unknown feature '{min(unknown)}'; there are {', '.join(sorted(FEATURES))}")
    if not 1 <= min_modules <= max_modules <= MOST_MODULES:
        raise Error(f"a program has from 1 to {MOST_MODULES} modules")

    if leading := _scenes(favoured):
        led = st.tuples(st.one_of(leading), _some(leading, 2), _some(_scenes(chosen), 2))
        played = led.map(lambda parts: [parts[0], *parts[1], *parts[2]])
    else:
        played = _some(_scenes(chosen), 8, least=1)
    endings: list[st.SearchStrategy[Scenario | int]] = [st.integers(0, 3)]
    endings += [
        st.builds(partial, st.just(play), home=HOMES)
        for name, play in _ENDINGS.items()
        if name in chosen
    ]
    layouts = st.just(Layout()) | LAYOUTS if "layout" in chosen else st.just(Layout())
    looks = st.lists(st.tuples(_STYLES, layouts), min_size=min_modules, max_size=max_modules)
    dialects = st.sampled_from(("opaque", "typed", "mixed"))
    return st.builds(partial(_program, chosen), dialects, looks, played, st.one_of(endings))
