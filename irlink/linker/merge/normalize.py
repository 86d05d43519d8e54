"""Rewrites, alone, each input whose text could not stand beside the others' as it is."""

from __future__ import annotations

from collections.abc import Callable

from irlink.ir.syntax import lexer
from irlink.linker.index.summary import Symbol, Trait
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.resolution.flags import CURRENT_DEBUG_VERSION, DEBUG_VERSION
from irlink.llvm import native
from irlink.support import workers
from irlink.support.cache import key
from irlink.support.diagnostics import Error, Location, emit, remark, warning


def _intrinsics(unit: InputModule) -> list[Symbol]:
    return [
        symbol
        for symbol in unit.summary.symbols
        if symbol.name.startswith("llvm.") and symbol.shape.kind == "function"
    ]


def _has_debug_version(unit: InputModule) -> bool:
    return any(
        flag.name == DEBUG_VERSION and flag.value.meaning == CURRENT_DEBUG_VERSION
        for flag in unit.summary.flags
    )


def _reprinted(unit: InputModule, task: Callable[[bytes], str]) -> InputModule:
    entry = key(task.__name__, unit.digest)
    if (cached := unit.cache.get(entry)) is None:
        try:
            cached = workers.call(task, unit.data).encode()
        except (native.Rejected, workers.WorkerDied) as fault:
            from irlink.llvm import judge

            raise Error(judge.explain(fault, unit.module)) from None
        unit.cache.put(entry, cached)
    return unit.rewritten(cached.decode())


class _Survey:
    """What the inputs hold between them."""

    def __init__(self, units: list[InputModule]) -> None:
        self.intrinsics = {unit: _intrinsics(unit) for unit in units}
        self.has_debug_records = any(Trait.DEBUG_RECORDS in u.summary.traits for u in units)
        # For each intrinsic, how much text has each form. What LLVM has printed is surely current.
        self._weights: dict[str, dict[str, float]] = {}
        for unit, symbols in self.intrinsics.items():
            weight = float("inf") if unit.from_bitcode or unit.original else len(unit.data)
            for symbol in symbols:
                forms = self._weights.setdefault(symbol.name, {})
                forms[symbol.shape.signature] = forms.get(symbol.shape.signature, 0) + weight

    def disputed(self, unit: InputModule) -> list[str]:
        """The intrinsics of which this unit has another form than the one that weighs most."""
        return [
            symbol.name
            for symbol in self.intrinsics[unit]
            if len(forms := self._weights[symbol.name]) > 1
            and symbol.shape.signature != max(forms, key=forms.__getitem__)
        ]

    def reason_to_reprint(self, unit: InputModule) -> str | None:
        if unit.from_bitcode or unit.original:
            return None
        for trait in (Trait.USE_LIST_ORDER, Trait.SYMBOLIC_ADDRESS_SPACES):
            if trait in unit.summary.traits:
                return f"it has {trait}"
        if self.has_debug_records and any(
            symbol.name.startswith("llvm.dbg.") for symbol in self.intrinsics[unit]
        ):
            return "it calls debug intrinsics, and another input has debug records"
        if disputed := self.disputed(unit):
            return f"another input has another form of '{disputed[0]}'"
        if any(flag.name.startswith("Objective-C") for flag in unit.summary.flags):
            return "LLVM upgrades its Objective-C flags"
        return None


def _without_stale_debug_info(unit: InputModule, is_revived: bool) -> InputModule:
    """LLVM ignores debug info with no current version, but another input's flag would revive it."""
    if Trait.DEBUG_INFO not in unit.summary.traits or _has_debug_version(unit):
        return unit
    if not is_revived and "llvm.dbg.cu" not in unit.summary.named_metadata:
        return unit
    message = f"this module has no current '{DEBUG_VERSION}' flag, so its debug info is left out"
    emit(warning(message, Location(unit.name)))
    from irlink.linker.inputs.salvage import without_debug_info

    return _reprinted(unit, without_debug_info)


def _with_own_intrinsics(unit: InputModule, names: list[str], number: int) -> InputModule:
    """Two inputs' struct types can share a name, and so a mangled name. LLVM remangles these."""
    renames = {name: lexer.spell("@", f"{name}.m{number}") for name in names}
    return unit.rewritten(lexer.replace_references(unit.text, renames)) if names else unit


def _without_nocallback(unit: InputModule) -> InputModule:
    """It promises not to call back into the caller's module, which is about to grow."""
    module = unit.module.copy()
    for function in module.functions:
        if not function.name.startswith("llvm."):
            function.remove_attributes("nocallback")
        for instruction in function.calls():
            call = instruction.call
            if (attributes := module.expand(call.attributes)).has("nocallback"):
                kept = module.group(attributes.without("nocallback"))
                instruction.call = call._replace(attributes=kept)
    return unit.rewritten(str(module))


def normalized(units: list[InputModule]) -> list[InputModule]:
    for unit in units:
        if unit.from_bitcode:
            emit(remark("LLVM reprints this input, because it is bitcode", Location(unit.name)))
    if len(units) == 1:
        return units
    is_revived = any(map(_has_debug_version, units))
    units = [_without_stale_debug_info(unit, is_revived) for unit in units]
    while True:  # a reprint brings new forms, which may clash with yet another input's
        survey = _Survey(units)
        reasons = {unit: reason for unit in units if (reason := survey.reason_to_reprint(unit))}
        if not reasons:
            break
        for unit, reason in reasons.items():
            emit(remark(f"LLVM reprints this input, because {reason}", Location(unit.name)))
        units = [_reprinted(unit, native.reprint) if unit in reasons else unit for unit in units]
    units = [_with_own_intrinsics(unit, survey.disputed(unit), i) for i, unit in enumerate(units)]
    return [_without_nocallback(u) if Trait.NO_CALLBACK in u.summary.traits else u for u in units]
