"""What every pass must do, be it ours or a user's."""

from __future__ import annotations

import inspect
import re
import shlex
from functools import cache
from hashlib import md5
from pathlib import Path
from typing import NamedTuple

from hypothesis import strategies as st

from irlink.fuzz.generate.strategies import OPTIMISABLE, Program, programs
from irlink.fuzz.oracles import reference
from irlink.fuzz.oracles.changes import is_changed
from irlink.fuzz.oracles.printed import Printed
from irlink.ir import marks
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.support.diagnostics import Error
from irlink.transforms.base import Pass
from irlink.transforms.device.ids import Unserviceable
from irlink.transforms.pipeline import parse_pipeline

from .cases import Case, Failure, expect_behaviour, expect_equal, succeeding
from .tool import Tool

# The modules are joined by LLVM's linker, so that a failure is the pass's own.
_FEATURES = OPTIMISABLE - {"bridged-callables"}
_RESOLVE_CALL = re.compile(rf"^  .*@{marks.RESOLVE_POINTER_PREFIX}", re.M)
_INLINE, _OUTLINE, _O2 = "inline-enzyme-regions", "outline-enzyme-regions", "default<O2>"


class _Diet(NamedTuple):
    """The programs that give a pass work, and the pipelines that go before and after it."""

    favour: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ("",)
    before: tuple[str, ...] = ("",)
    # The optimiser turns a false promise, such as a wrong `noalias`, into a wrong result.
    after: tuple[str, ...] = ("", _O2)
    is_for_whole_programs: bool = False


_DIETS = {
    "device-call": _Diet(("device-calls",), ("", "", "<insert-trap>"), after=("",)),
    "device-dispatch": _Diet(("device-calls",), is_for_whole_programs=True),
    "resolve-device-ptr": _Diet(("device-pointers",), after=("",)),
    "trap-unreachable": _Diet(("unreachable",)),
    "specialize": _Diet(("kernels", "callables")),
    "default": _Diet(parameters=("<O2>", "<O0>", "<O1>", "<O3>"), after=("",)),
    _INLINE: _Diet(("enzyme-calls",), after=(_OUTLINE, f"{_O2},{_OUTLINE}")),
    _OUTLINE: _Diet(("enzyme-calls",), before=(_INLINE, f"{_INLINE},{_O2}"), after=("",)),
}


def load_pass(spelling: str) -> Pass:
    """The one pass that `spelling` names, or an error that says how to mend it."""
    if tool := Tool.spelled(spelling):
        return tool
    found = parse_pipeline(spelling)
    if len(found) != 1:
        raise Error(f"'{spelling}' is not one pass; repeat --pass to fuzz several")
    if type(found[0]).apply is Pass.apply:
        raise Error(f"the pass '{spelling}' has no method apply(self, module)")
    try:
        inspect.signature(found[0].apply).bind(Module())
    except TypeError:
        raise Error(f"apply() of the pass '{spelling}' must take a module, and no more") from None
    return found[0]


@cache
def _programs(favour: tuple[str, ...]) -> st.SearchStrategy[Program]:
    return programs(_FEATURES, favour=favour, max_modules=3)


@st.composite
def pass_cases(draw: st.DrawFn, spelling: str) -> Case:
    diet = _DIETS.get(spelling) or _DIETS.get(spelling.partition("<")[0], _Diet())._replace(
        parameters=("",)
    )
    spelling += draw(st.sampled_from(diet.parameters))
    has_stubs = any("insert-trap" in pipeline for pipeline in (spelling, *diet.before))
    program = draw(_programs(diet.favour + ("trap",) * has_stubs))
    # LLVM's linker would let a stub beat a weak definition in another module.
    is_whole = draw(st.booleans()) or has_stubs or diet.is_for_whole_programs
    if (tool := Tool.spelled(spelling)) and tool.for_llvm:
        is_whole = True  # module flags that are respelled for an older LLVM may no longer merge
    before, after = (draw(st.sampled_from(each)) for each in (diet.before, diet.after))
    ids = [] if is_whole else program._device_calls
    return Case.of(program, is_whole, spelling=spelling, before=before, after=after, ids=ids)


def command_for(spelling: str, name: str, before: str = "", after: str = "") -> str:
    """What applies the pass to a file of a saved failure."""
    if tool := Tool.spelled(spelling):
        command = f"{shlex.join(shlex.split(tool.command))} < {Path(name).stem}.stdin"
        return f"{command}, then {after}" if after else command
    return f"irlink opt {name} -p '{','.join(filter(None, (before, spelling, after)))}'"


def applied(pass_: Pass, data: bytes, name: str) -> bytes:
    module = Module(lexer.decode(data), name)
    returned: object = pass_.apply(module)  # type: ignore[func-returns-value]
    if isinstance(returned, (Module, str)) and str(returned) != str(module):
        raise Failure("the pass returns a new module", "apply() must edit its argument in place")
    return bytes(module)


def _piped(pipeline: str, data: bytes, name: str) -> bytes:
    for pass_ in parse_pipeline(pipeline):
        data = applied(pass_, data, name)
    return data


def _expect_untouched_bytes(given: bytes, result: bytes, command: str) -> None:
    """A function is untouched if it has the same tokens. A needless edit is no fault."""
    kept = Module(lexer.decode(result)).symbols
    for function in Module(lexer.decode(given)).definitions:
        text = kept[function.name].text if function.name in kept else function.text
        if text != function.text and lexer.tokenize(text) == lexer.tokenize(function.text):
            hint = "set reprints = True if the pass means to print the whole module anew"
            detail = f"{function.reference}, after: {command}\n{hint}"
            raise Failure("an untouched function has new text", detail)


def _expect_ids(after: Printed, ids: dict[str, int | None], command: str) -> None:
    for reference_, given in ids.items():
        name = lexer.name_of(reference_)
        wanted = given or int.from_bytes(md5(name.encode()).digest()[:4], "little")
        (text,) = (t for n, t in after.entities.items() if n[0] == "@" and lexer.name_of(n) == name)
        group = re.search(r"\) [^\"]*(#\d+)", text.partition("\n")[0])
        if not (group and f'{marks.FUNCTION_ID}="{wanted}"' in after.entities[group[1]]):
            raise Failure("a device function lacks its id", f"{reference_}, after: {command}")


def _expect_its_work_done(
    pass_: Pass, after: Printed, ids: dict[str, int | None], command: str
) -> None:
    if pass_.name == "device-call":
        _expect_ids(after, ids, command)
    if pass_.name == "resolve-device-ptr" and _RESOLVE_CALL.search(after.text):
        raise Failure("a device pointer is left unresolved", f"after: {command}")


def checked(pass_: Pass, given: bytes, result: bytes, name: str, command: str) -> Printed:
    """The pass's result, once it has kept each promise that is not about behaviour."""
    printed = Printed(result)
    if not pass_.reprints and result != given:
        _expect_untouched_bytes(given, result, command)
    if pass_.idempotent:
        again = lexer.decode(applied(pass_, result, name))
        expect_equal(lexer.decode(result), again, "a second run changes more", command)
    return printed


def check_pass(case: Case) -> bool:
    """Whether the pass changed anything."""
    facts, results, has_changed = case.facts, [], False
    spelling, before, after = facts["spelling"], facts["before"], facts["after"]
    pass_ = load_pass(spelling)
    for index, (name, data) in enumerate(case.files.items()):
        with succeeding(command := command_for(spelling, name, before)):
            given = _piped(before, data, name)
            try:
                result = applied(pass_, given, name)
                printed = checked(pass_, given, result, name, command)
            except Unserviceable:  # as for a device function that returns a pointer
                return False
            has_changed = has_changed or is_changed(given, result)
            ids = facts["ids"][index] if facts["ids"] else {}
            _expect_its_work_done(pass_, printed, ids, command)
        with succeeding(command_for(spelling, name, before, after)):
            results.append(_piped(after, result, name))
    command = command_for(spelling, next(iter(case.files)), before, after)
    if len(case.files) > 1:
        command += ", the same on each other file, then llvm-link"
    with succeeding(command):
        expect_behaviour(reference.link(results), case.expected, command)
    return has_changed
