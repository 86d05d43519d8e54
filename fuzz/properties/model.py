"""Properties of the text model."""

from __future__ import annotations

from collections.abc import Iterable

from hypothesis import strategies as st

import irlink
from irlink.fuzz.generate.reformat import LAYOUTS, Layout
from irlink.fuzz.generate.strategies import FEATURES, Program, programs
from irlink.fuzz.oracles.printed import Printed
from irlink.ir.entities import Function
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.headers import LOCAL_LINKAGES
from irlink.llvm import native

from .cases import Case, expect_equal, link, succeeding

_PIPELINES = ("", "trap-unreachable", "specialize", "inline-enzyme-regions,outline-enzyme-regions")


def roundtrip_cases() -> st.SearchStrategy[Case]:
    return st.builds(Case.of, programs(FEATURES, max_modules=2))


def _parse_everything(module: Module) -> None:
    for symbol in module.symbols.values():
        symbol.header  # noqa: B018
    for function in module.definitions:
        for instruction in function.instructions():
            instruction.metadata  # noqa: B018


def _print_from_parts(module: Module) -> None:
    """Have the model write each header and call anew, from what it has understood of them."""
    for symbol in module.symbols.values():
        if isinstance(symbol, Function) and symbol.is_definition:
            for instruction in symbol.calls():
                instruction.call = instruction.call
            attributes = symbol.header.attributes
            symbol.update(attributes=attributes.adding("cold", '"changed"'))
            symbol.update(attributes=attributes)
        else:
            symbol.text = str(symbol.header)


def _names(names: Iterable[str]) -> str:
    """LLVM turns calls of debug intrinsics into records, and drops their declarations."""
    return "\n".join(ascii(name) for name in sorted(names) if not name.startswith("llvm.dbg."))


def _rename_locals(module: Module) -> None:
    names = (name for name, symbol in module.symbols.items() if symbol.linkage in LOCAL_LINKAGES)
    module.rename({name: f"new {name}" for name in names if not name.startswith(lexer.UNNAMED)})
    for function in module.definitions:
        function.name_values()


def check_roundtrip(case: Case) -> None:
    for name, data in case.files.items():
        with succeeding(f"irlink.read({name!r})"):
            module = irlink.parse(data, name, verify=False)
            _parse_everything(module)
            expect_equal(lexer.decode(data), str(module), "printing changes the text", name)

            before = Printed(data)
            theirs = _names(lexer.name_of(each) for each in before.entities if each[0] == "@")
            expect_equal(theirs, _names(module.symbols), "the symbols are not LLVM's", name)

            _print_from_parts(module)
            after = native.reprint(bytes(module))
            expect_equal(before.text, after, "a header or a call is misread", name)

            _rename_locals(module)
            renamed = Printed(bytes(module)).meaning()
            expect_equal(before.meaning(), renamed, "renaming changes more than names", name)


def _laid_out(program: Program, layout: Layout, pipeline: str) -> Case:
    case = Case.of(program, pipeline=pipeline, plain=len(program.modules))
    others = {f"laid-out-{n}": lexer.encode(layout(lexer.decode(d))) for n, d in case.files.items()}
    return case._replace(files={**case.files, **others})


def layout_cases() -> st.SearchStrategy[Case]:
    plain = programs(FEATURES - {"layout"})
    return st.builds(_laid_out, plain, LAYOUTS, st.sampled_from(_PIPELINES))


def check_layout(case: Case) -> None:
    modules, count, results = case.modules(), case.facts["plain"], []
    for inputs in (modules[:count], modules[count:]):
        linked, command = link(inputs, pipeline=case.facts["pipeline"], **case.facts["options"])
        with succeeding(command):
            results.append(native.reprint(linked))
    expect_equal(results[0], results[1], "layout changes the result", f"of: {command}")
