"""A pass must keep the behaviour of a user's program, which is known only by running it."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterator

from irlink.fuzz.generate.strategies import Outcome
from irlink.fuzz.oracles.changes import is_changed
from irlink.fuzz.oracles.forks import Run
from irlink.fuzz.oracles.running import run_program
from irlink.ir import Builder, Constant, Module
from irlink.ir.entities import Function
from irlink.ir.syntax import lexer
from irlink.jit.loader import system
from irlink.llvm import native
from irlink.support import workers
from irlink.support.diagnostics import Error
from irlink.transforms.device.ids import Unserviceable

from .cases import Case, Failure, Unusable, expect_outcome, succeeding
from .passes import command_for, load_pass

PROGRAM = "program.ll"
_CPU_SECONDS = 10
# A pass may slow a program down this many times before it is taken to hang.
_PATIENCE = 20
_FILLING = 0xA5
_CLOCKS = ("time", "gettimeofday", "clock_gettime", "timespec_get", "_ZNSt6chrono")
_VARIABLE_BYTES = 2**16


def corpus_case(spelling: str, name: str, text: bytes) -> Case:
    return Case({PROGRAM: text}, {"spelling": spelling, "corpus": name, "must_run": True})


def _run(data: bytes, seconds: float, *more: Module) -> Run:
    return run_program([data, *more], seconds, cache=tempfile.gettempdir())


def _outcome(run: Run) -> tuple[int | None, bytes]:
    return run.status, run.stdout


def _baseline(data: bytes, seconds: float) -> Run:
    try:
        run = _run(data, seconds)
    except Error as fault:
        raise Unusable(f"it does not run: {fault.diagnostics[0].message}") from None
    if run.status is None:
        raise Unusable(f"it does not end within {seconds:g} seconds of CPU time")
    if run.status < 0:
        raise Unusable(f"it does not run: it is {run.ending}")
    return run


def _limit(baseline: Run) -> float:
    return 1 + _PATIENCE * baseline.cpu_seconds


def _with_filled_stack(data: bytes) -> bytes:
    module = Module(native.reprint(data))
    memset = module.declare("declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)")
    for function in module.definitions:
        for slot in function.instructions("alloca"):
            counts = [c.unsigned if isinstance(c, Constant) else None for c in slot.operands] or [1]
            is_plain = str(slot.type) == "ptr" and "swifterror" not in slot.flags
            if counts[0] and is_plain and slot.element_type:
                size = counts[0] * module.layout.size(slot.element_type)
                Builder.after(slot).call(memset, slot, _FILLING, size, 0)
    return bytes(module)


def _vet(data: bytes, baseline: Run) -> None:
    """Raise `Unusable` if anything but a wrong pass might change what the program does."""

    def behaves_alike(variant: bytes, heap_byte: int = 0) -> bool:
        arguments = ([variant], _limit(baseline), heap_byte, tempfile.gettempdir())
        try:
            # Another process has other addresses.
            return _outcome(workers.call(run_program, *arguments)) == _outcome(baseline)
        except Error:
            return False

    declared = (f.name for f in Module(lexer.decode(data)).functions if not f.is_definition)
    if any(name in _CLOCKS or name.startswith(_CLOCKS[-1]) for name in declared):
        time.sleep(1)
    if not behaves_alike(data):
        raise Unusable("it is not deterministic: a second run behaves differently")
    if not behaves_alike(_with_filled_stack(data), _FILLING):
        raise Unusable("it is not deterministic: it reads memory that it never wrote")
    if not behaves_alike(native.optimize(data, 2).encode()):
        raise Unusable("it may have undefined behaviour: default<O2> changes what it does")


def vet(case: Case) -> float:
    """The CPU time of a program that can judge a pass. Any other raises `Unusable`."""
    baseline = _baseline(case.files[PROGRAM], _CPU_SECONDS)
    _vet(case.files[PROGRAM], baseline)
    return baseline.cpu_seconds


def _stand_ins(given: Module, result: Module) -> Iterator[str]:
    """For what the pass has declared and no library defines, as for a generated program."""
    libraries = [system.libc, *system.native_libraries(is_cxx=True)]
    for name, symbol in result.symbols.items():
        if symbol.is_definition or name in given.symbols or name.startswith("llvm."):
            continue
        if any(system.lookup(library, name) for library in libraries):
            continue
        if not isinstance(symbol, Function):
            kind = "thread_local global" if symbol.header.binding.thread_local else "global"
            yield f"{symbol.reference} = {kind} [{_VARIABLE_BYTES} x i8] zeroinitializer, align 64"
        else:
            body = "ret void" if str(symbol.header.result) == "void" else "unreachable"
            yield f"define void {symbol.reference}() {{\n  {body}\n}}"


def _difference(expected: Run, actual: Run) -> str:
    if actual.status is None:
        return "it does not end"
    if actual.status < 0:
        return f"it is {actual.ending}"
    return "its output differs" if actual.stdout != expected.stdout else "its exit status differs"


def _expect_same(expected: Run, actual: Run, command: str) -> None:
    if _outcome(expected) == _outcome(actual):
        return
    details = f"after: {command}"
    try:
        expect_outcome(_decoded(expected), _decoded(actual), command)
    except Failure as failure:
        details = failure.details if actual.status is not None else details
    raise Failure("the program behaves differently", f"{_difference(expected, actual)}\n{details}")


def _decoded(run: Run) -> Outcome:
    return Outcome(run.stdout.decode(errors="backslashreplace"), run.status or 0)


def _after_the_pass(case: Case, command: str) -> Module | None:
    """None if the pass leaves the program as it is."""
    module = case.module(PROGRAM)
    with succeeding(command):
        try:
            load_pass(case.facts["spelling"]).apply(module)
        except Unserviceable:
            return None
        return module if is_changed(case.files[PROGRAM], bytes(module)) else None


def check_corpus(case: Case) -> bool:
    """Whether the pass changed the program."""
    given, command = case.files[PROGRAM], command_for(case.facts["spelling"], PROGRAM)
    result = _after_the_pass(case, command)
    if result is None or not case.facts["must_run"]:
        return result is not None
    expected = _baseline(given, case.facts.get("seconds", _CPU_SECONDS))
    stand_ins = "\n".join(_stand_ins(case.module(PROGRAM), result))
    runtime = [Module(stand_ins, "<stand-ins>")] if stand_ins else []
    try:
        with succeeding(command):
            _expect_same(expected, _run(bytes(result), _limit(expected), *runtime), command)
            # The optimiser turns a false promise, such as a wrong `noalias`, into a wrong result.
            optimised = native.optimize(bytes(result), 2).encode()
            actual = _run(optimised, _limit(expected), *runtime)
            _expect_same(expected, actual, f"{command}, then default<O2>")
    except Failure:
        _vet(given, expected)
        raise
    return True
