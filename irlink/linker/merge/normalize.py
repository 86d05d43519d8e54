"""Rewrites, alone, each input whose text could not stand beside the others' as it is."""

from __future__ import annotations

from collections.abc import Callable

from irlink.ir.data_layout import DataLayout
from irlink.ir.mangling import VERBATIM
from irlink.ir.syntax import lexer
from irlink.ir.upgrades import CORO_END
from irlink.linker.index.summary import Symbol, Trait
from irlink.linker.inputs.back_end_calls import capturing_locals
from irlink.linker.inputs.input_module import InputModule
from irlink.linker.inputs.object_names import has_assembly
from irlink.linker.resolution.flags import CURRENT_DEBUG_VERSION, DEBUG_VERSION
from irlink.linker.resolution.resolve import merged_layout
from irlink.llvm import native
from irlink.support import workers
from irlink.support.cache import key
from irlink.support.diagnostics import Error, Location, emit, remark, warning
from irlink.support.options import Options

from . import upgrading


def _special_symbols(unit: InputModule) -> list[Symbol]:
    """Those whose names mean something to LLVM. One pass finds all kinds, as there are few."""
    return [
        symbol
        for symbol in unit.summary.symbols
        if symbol.name.startswith(("llvm.", VERBATIM)) or not symbol.name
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
        self.special = {unit: _special_symbols(unit) for unit in units}
        self.intrinsics = {
            unit: [s for s in symbols if s.name.startswith("llvm.") and s.shape.kind == "function"]
            for unit, symbols in self.special.items()
        }
        self.is_alone = len(units) == 1
        self.upgrades = {} if self.is_alone else upgrading.reasons_to_upgrade(units)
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
        if any(not symbol.name for symbol in self.special[unit]):
            return "it has a global whose name is empty, which stands for the next number"
        if self.is_alone:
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
        return self.upgrades.get(unit)


def _without_stale_debug_info(unit: InputModule, is_revived: bool) -> InputModule:
    """LLVM ignores debug info with no current version, but another input's flag would revive it."""
    if Trait.DEBUG_INFO not in unit.summary.traits or _has_debug_version(unit):
        return unit
    has_calls = any(symbol.name.startswith("llvm.dbg.") for symbol in unit.summary.symbols)
    if not (is_revived or has_calls or "llvm.dbg.cu" in unit.summary.named_metadata):
        return unit
    from irlink.linker.inputs.salvage import without_debug_info

    message = f"this module has no current '{DEBUG_VERSION}' flag, so its debug info is left out"
    emit(warning(message, Location(unit.name)))
    return _reprinted(unit, without_debug_info)


def _without_stale_version(unit: InputModule) -> InputModule:
    """LLVM's linker keeps the first version flag, and with an old one all debug info is lost."""
    if _has_debug_version(unit) or all(flag.name != DEBUG_VERSION for flag in unit.summary.flags):
        return unit
    from irlink.linker.inputs.module_flags import with_module_flags

    return with_module_flags([unit], {DEBUG_VERSION: None})[0]


def _for_layout(unit: InputModule, layout: str) -> InputModule:
    """An input that means under the link's data layout what it did under its own."""
    own = unit.summary.directives.get("datalayout", "")
    if own == layout:
        return unit
    if finding := upgrading.moved_fields(unit, layout):
        emit(finding)
    if DataLayout(own).address_spaces["P"] == DataLayout(layout).address_spaces["P"]:
        return unit
    reason = "another input's data layout puts code in another address space"
    emit(remark(f"LLVM reprints this input, because {reason}", Location(unit.name)))
    return _reprinted(unit, native.with_explicit_address_spaces)


def _with_own_intrinsics(unit: InputModule, names: list[str], number: int) -> InputModule:
    """Two inputs' struct types can share a name, and so a mangled name. LLVM remangles these."""
    renames = {name: lexer.spell("@", f"{name}.m{number}") for name in names}
    return unit.rewritten(lexer.replace_references(unit.text, renames)) if names else unit


def _with_intrinsics_in(unit: InputModule, intrinsics: list[Symbol], space: int) -> InputModule:
    """A function that inputs expect in two address spaces is cast, but an intrinsic may not be."""
    names = {symbol.name for symbol in intrinsics if symbol.shape.address_space != space}
    if not names:
        return unit
    module = unit.module.copy()
    for function in module.functions:
        if function.name in names:
            function.update(address_space=space)
        for instruction in function.calls():
            if instruction.call.callee_name in names:
                instruction.call = instruction.call._replace(address_space=space)
    return unit.rewritten(str(module))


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


def _with_current_coro_end(unit: InputModule) -> InputModule:
    ends = filter(None, map(unit.symbols.get, CORO_END))
    if all(end.shape.signature.startswith("void") for end in ends):
        return unit
    from irlink.linker.inputs.salvage import with_current_coro_end

    return with_current_coro_end(unit)


def _as_llvm_reads_them(units: list[InputModule]) -> tuple[list[InputModule], _Survey]:
    while True:  # a reprint brings new forms, which may clash with yet another input's
        survey = _Survey(units)
        reasons = {unit: reason for unit in units if (reason := survey.reason_to_reprint(unit))}
        if not reasons:
            return units, survey
        for unit, reason in reasons.items():
            emit(remark(f"LLVM reprints this input, because {reason}", Location(unit.name)))
        units = [_reprinted(unit, native.reprint) if unit in reasons else unit for unit in units]


def normalized(units: list[InputModule], options: Options) -> list[InputModule]:
    """LLVM's reprints come first, since a unit that has been rewritten is taken to be current."""
    if not options.verify:
        units = list(map(_with_current_coro_end, units))
    if len({unit.summary.directives.get("triple") for unit in units} - {None}) > 1:
        from irlink.linker.checks.idle_targets import without_idle_targets

        units = without_idle_targets(units)
    is_revived, layout = any(map(_has_debug_version, units)), merged_layout(units)
    units = [_for_layout(_without_stale_debug_info(unit, is_revived), layout) for unit in units]
    units, survey = _as_llvm_reads_them(units)
    disputed = list(map(survey.disputed, units))
    if not survey.is_alone:
        space = DataLayout(layout).address_spaces["P"]
        units = [_with_intrinsics_in(unit, survey.intrinsics[unit], space) for unit in units]
    units = [_with_own_intrinsics(unit, disputed[i], i) for i, unit in enumerate(units)]
    if any(s.name.startswith(VERBATIM) for symbols in survey.special.values() for s in symbols):
        from .verbatim_names import with_usual_names

        units = with_usual_names(units, options)
    if survey.is_alone:
        return units
    if is_revived:
        units = list(map(_without_stale_version, units))
    captors = capturing_locals(units, options)
    if captors or any(map(has_assembly, units)):
        from .assembly import with_assembly_apart

        allows_duplicates = options.allow_multiple_definition or options.only_needed
        units = with_assembly_apart(units, captors, allows_duplicates)
    return [_without_nocallback(u) if Trait.NO_CALLBACK in u.summary.traits else u for u in units]
