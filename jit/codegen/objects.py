"""Makes a module into an object that works wherever ORC puts it. It runs in a worker.

Code uses the small code model, which LLVM's quick instruction selector needs. Objects may still
land gigabytes apart, so nothing outside an object is taken to be near: each declaration loses
`dso_local`, and is then reached through tables that ORC builds.

Thread-locals are emulated without touching any function's body. A variable `x` becomes a control
block (see thread_storage.ll), and its uses name an undefined `x.irlink.tls`, for which LLVM always
writes

    lea x.irlink.tls@TLSGD(%rip), %rdi;  call __tls_get_addr

In the object that relocation becomes `x@GOTPCREL`, and the call goes to our runtime.
aarch64.py does the same for AArch64.
"""

from __future__ import annotations

import mmap
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from irlink.ir import fast_edits, marks
from irlink.ir.data_layout import X86_64, DataLayout
from irlink.ir.entities import Alias, Function, Symbol, Variable
from irlink.ir.module import Module
from irlink.ir.syntax import lexer
from irlink.ir.syntax.cursor import global_named
from irlink.ir.syntax.headers import Binding, VariableHeader
from irlink.ir.syntax.types import Pointer
from irlink.ir.target import architecture
from irlink.llvm import codegen, native
from irlink.support import elf
from irlink.support.demangle import describe
from irlink.support.diagnostics import error

from . import aarch64, lowering
from .jit_object import (
    CONSTRUCTORS,
    DESTRUCTORS,
    RESERVED,
    SECTION_BOUNDS,
    THREAD_LOCAL_ADDRESS,
    JitObject,
    Table,
    local_alias,
)
from .joining import join
from .module_parts import divide
from .settings import CodegenSettings, Parts, Unsupported

_TLS_SUFFIX = ".irlink.tls"
_R_X86_64_TLSGD, _R_X86_64_GOTPCREL = 19, 9
_TABLE_SECTION = re.compile(r"\.(preinit_array|init_array|fini_array|ctors|dtors)(?:\.(\d+))?")
_IFUNC_SECTION = ".irlink.ifuncs"
_LAST_PRIORITY = 65535
_ALLOCATED, _EXECUTABLE = 2, 4
# How far code can refer, less room for the tables and the padding that ORC adds.
_REACH = 2**31 - 2**20

# For each local symbol of merged inputs, the tag of its input and its name there.
Origins = Mapping[str, tuple[str, str]]


def _export_locals(module: Module, tag: str, origins: Origins) -> None:
    """Code that is compiled later, as a specialised function is, must share the program's state,
    and whatever else has an address that could be compared."""
    named = fast_edits.named_as_values(module.source)
    candidates: list[Variable | Function] = [*module.variables, *module.definitions]
    for symbol in candidates:
        if symbol.name not in named or not ("internal" in symbol.text or "private" in symbol.text):
            continue
        header, binding = symbol.header, symbol.binding
        is_state = isinstance(header, VariableHeader) and not header.is_constant
        has_identity = is_state or binding.unnamed_addr != "unnamed_addr"
        if binding.is_local and has_identity and header.section != "llvm.metadata":
            alias = lexer.spell("@", local_alias(*origins.get(symbol.name, (tag, symbol.name))))
            pointer = f"{Pointer(header.address_space or 0)} {symbol.reference}"
            module.add(f"{alias} = {binding.thread_local} alias i8, {pointer}")


def _as_control_block(variable: Variable, layout: DataLayout) -> None:
    module, header = variable.module, variable.header
    binding = header.binding._replace(thread_local="", unnamed_addr="")
    size = max(1, layout.size(header.value_type))
    alignment = max(header.align, layout.alignment(header.value_type), 16)
    template = "null"
    if header.initializer != "zeroinitializer":
        name = module.fresh_name(f"irlink.template.{len(module.symbols)}")
        private = Binding("private")
        value = VariableHeader(name, header.value_type, header.initializer, True, private)
        module.add(str(value))
        template = lexer.spell("@", name)
    linkage = {"private": "internal", "common": "weak"}.get(binding.linkage, binding.linkage)
    variable.text = (
        f"{variable.reference} = {binding.with_linkage(linkage).prefix()} global "
        f"{{ i64, i64, ptr, ptr }} {{ i64 {size}, i64 {alignment}, ptr null, ptr {template} }}"
    )


def _thread_locals(module: Module) -> list[Symbol]:
    data: list[Symbol] = [*module.variables, *module.aliases]
    return [each for each in data if "thread_local" in each.text and each.binding.thread_local]


def _emulate_thread_locals(module: Module, triple: str) -> None:
    if not _thread_locals(module):
        return
    if architecture(triple) == "aarch64":
        module.add(aarch64.offset_function())
    elif architecture(triple) != "x86_64":
        raise Unsupported("the JIT has thread-local variables on x86-64 and AArch64 only")
    if any(symbol.name.startswith(lexer.UNNAMED) for symbol in _thread_locals(module)):
        unnamed = [name for name in module.symbols if name.startswith(lexer.UNNAMED)]
        module.rename({name: module.fresh_name(f"unnamed.{name[1:]}") for name in unnamed})
    layout, uses = DataLayout(X86_64, module.resolve), {}
    for symbol in _thread_locals(module):
        uses[symbol.name] = lexer.spell("@", symbol.name + _TLS_SUFFIX)
        linkage = "extern_weak" if symbol.linkage == "extern_weak" else "external"
        module.add(f"{uses[symbol.name]} = {linkage} thread_local global i8")
        if isinstance(symbol, Variable) and symbol.is_definition:
            _as_control_block(symbol, layout)
        elif isinstance(symbol, Alias) and global_named(symbol.header.target) is None:
            raise Unsupported(
                f"the JIT cannot alias a part of a thread-local, as '{symbol.name}' does"
            )
        else:
            binding = symbol.binding._replace(thread_local="")
            if linkage == "extern_weak":  # LLVM lists it though unused, and ORC aborts on two
                binding = binding.with_linkage("external")
            symbol.update(binding=binding)
    signs = [name if lexer.spell("@", name)[1] != '"' else '@"' for name in uses]
    for function in module.definitions:
        if any(sign in function.text for sign in signs):
            function.text = lexer.replace_references(function.text, uses)


def _keep_unwind_tables(module: Module) -> None:
    """LLVM writes none for a `nounwind` function unless it is asked, and a backtrace needs them."""
    groups = module.attribute_groups.items()
    signs = [f" {name} " for name, group in groups if group.attributes.has("uwtable")]
    for function in module.definitions:
        if not any(sign in function.text.partition("\n")[0] for sign in signs):
            attributes = function.attributes
            if attributes.has("nounwind") and not attributes.has("uwtable"):
                function.add_attributes("uwtable")


def _ifuncs_as_thunks(module: Module) -> None:
    """ORC has no ifuncs. Each becomes a jump through a pointer that is set before all else runs."""
    ifuncs = [
        alias
        for alias in module.aliases
        if "ifunc" in alias.text and alias.header.keyword == "ifunc"
    ]
    for ifunc in ifuncs:
        chosen, choose, entry = (
            "@" + module.fresh_name(f"irlink.{part}.{len(module.symbols)}")
            for part in ("chosen", "choose", "entry")
        )
        module.add(f"""
            {chosen} = private global ptr null
            {entry} = private global ptr {choose}, section "{_IFUNC_SECTION}", align 8
            define private void {choose}() {{
              %function = call ptr {ifunc.header.target}()
              store ptr %function, ptr {chosen}
              ret void
            }}""")
        # The text is replaced in place, since an unnamed global must keep its turn.
        ifunc.text = f"""define {ifunc.binding.prefix()} void {ifunc.reference}(...) "thunk" {{
              %function = load ptr, ptr {chosen}
              musttail call void (...) %function(...)
              ret void
            }}"""
    if ifuncs:
        module.replace_text(str(module))  # so that they count as functions


def _redirect_thread_locals(file: elf.ObjectFile) -> list[str]:
    """Point each use at its control block, and return the names of those that are elsewhere."""
    uses = [(i, s) for i, s in enumerate(file.symbols) if s.name.endswith(_TLS_SUFFIX)]
    defined = {symbol.name: symbol for symbol in file.symbols if symbol.section} if uses else {}
    needed = []
    for index, use in uses:
        name = use.name.removesuffix(_TLS_SUFFIX)
        if name in defined:
            file.symbols[index] = replace(defined[name], name=use.name, binding=elf.LOCAL)
        else:
            use.name, use.type = name, elf.NO_TYPE
            needed.append(name)
    if uses and file.machine == elf.AARCH64:
        aarch64.redirect_descriptors(file)
    elif uses:
        file.retype_relocations(_R_X86_64_TLSGD, _R_X86_64_GOTPCREL)
        for symbol in file.symbols:
            if symbol.name == "__tls_get_addr":
                symbol.name = THREAD_LOCAL_ADDRESS
    return needed


def _tables(file: elf.ObjectFile, tag: str) -> Iterator[Table]:
    for index, section in enumerate(file.sections):
        found = _TABLE_SECTION.fullmatch(section.name)
        if not (found or section.name == _IFUNC_SECTION):
            continue
        kind, number = found.groups() if found else ("ifuncs", None)
        backwards = kind in ("ctors", "dtors")
        priority = {"ifuncs": -2, "preinit_array": -1}.get(kind, _LAST_PRIORITY)
        if number:
            priority = _LAST_PRIORITY - int(number) if backwards else int(number)
        role = DESTRUCTORS if kind in ("fini_array", "dtors") else CONSTRUCTORS
        # Under its own name ORC would take the section for a job of its platform's.
        section.name, section.type = f".irlink.table.{index}", elf.PROGRAM_BITS
        file.symbols.append(elf.Symbol(f"irlink.{tag}.{index}", elf.GLOBAL, section=index))
        yield Table(role, priority, file.symbols[-1].name, section.size // 8, backwards)


def _refuse_what_orc_lacks(file: elf.ObjectFile) -> None:
    for symbol in file.symbols:
        if symbol.type in (elf.THREAD_LOCAL, elf.INDIRECT_FUNCTION):
            kind = "a thread-local" if symbol.type == elf.THREAD_LOCAL else "an ifunc"
            raise Unsupported(
                f"'{symbol.name}' is {kind} in native code, which the JIT cannot load"
            )


def _refuse_wide_alignment(file: elf.ObjectFile) -> None:
    if (widest := max(section.alignment for section in file.sections)) > mmap.PAGESIZE:
        raise Unsupported(f"the JIT cannot align data to {widest} bytes, which is more than a page")


def _refuse_what_is_out_of_reach(file: elf.ObjectFile) -> None:
    """ORC puts an object's variables between its constants and its code."""
    size = sum(section.size for section in file.sections if section.flags & _ALLOCATED)
    size += sum(symbol.size for symbol in file.symbols if symbol.section == elf.COMMON)
    if size > _REACH and any(each.size and each.flags & _EXECUTABLE for each in file.sections):
        largest = max(file.symbols, key=lambda symbol: symbol.size)
        message = f"the JIT cannot load {size:,} bytes of code and data from one input"
        cause = f"the limit is 2 GB, and {describe(largest.name)} takes {largest.size:,} bytes"
        raise Unsupported(error(message, None, cause, "allocate it, or use 'irlink build'"))


def _define_bounds(file: elf.ObjectFile, tag: str) -> list[str]:
    """Define `__start_X` and `__stop_X` as a linker would, and give anchors for those sections."""
    parts: dict[str, list[int]] = {}
    for index, section in enumerate(file.sections):
        if section.flags & _ALLOCATED and section.name.isidentifier():
            parts.setdefault(section.name, []).append(index)
    symbols = {symbol.name: symbol for symbol in file.symbols} if parts else {}
    anchors, address = [], 1 << 40
    for name, indices in parts.items():
        for index in indices:
            # ORC orders the parts of a section by their addresses, and then by size.
            # They must not overlap the other sections, which all start at 0.
            section = file.sections[index]
            section.address = address = address + -address % max(1, section.alignment)
            address += section.size + 1
            anchors.append(f"irlink.{tag}.{index}")
            file.symbols.append(elf.Symbol(anchors[-1], elf.GLOBAL, section=index))
        ends = {"start": (indices[0], 0), "stop": (indices[-1], file.sections[indices[-1]].size)}
        for end, place in ends.items():
            if (bound := symbols.get(f"__{end}_{name}")) is None:
                file.symbols.append(bound := elf.Symbol(f"__{end}_{name}", elf.WEAK))
            if not bound.section:
                bound.binding, (bound.section, bound.value) = elf.WEAK, place
    return anchors


def _mark_sections(file: elf.ObjectFile, tag: str) -> Iterator[tuple[str, int, int]]:
    """Each costs a look-up at every start, so those with only nameless constants are left out."""
    named = {each.section for each in file.symbols if each.size and each.name[:2] != ".L"}
    for index, section in enumerate(file.sections):
        code_size = section.size if section.flags & _EXECUTABLE else 0
        if section.flags & _ALLOCATED and section.size and (code_size or index in named):
            file.symbols.append(elf.Symbol(f"irlink.{tag}.at.{index}", elf.GLOBAL, section=index))
            yield file.symbols[-1].name, file.address_field(index), code_size


def loadable(data: bytes, tag: str) -> JitObject:
    """Prepare an object file for ORC."""
    return _loadable(elf.ObjectFile(data), tag, {})


def _loadable(file: elf.ObjectFile, tag: str, local_names: Mapping[str, str]) -> JitObject:
    thread_locals = _redirect_thread_locals(file)
    for symbol in file.symbols if local_names else ():
        if symbol.binding == elf.LOCAL:
            symbol.name = local_names.get(symbol.name, symbol.name)
    _refuse_what_orc_lacks(file)
    _refuse_wide_alignment(file)
    _refuse_what_is_out_of_reach(file)
    for symbol in file.symbols:
        symbol.name, symbol.other = RESERVED.get(symbol.name, symbol.name), symbol.other & ~3
        if symbol.name.startswith("DW.ref."):  # each object needs its own, nearby
            symbol.binding = elf.LOCAL
        if symbol.section > 0:
            # LLVM gives an alias into an array the whole array's size, which ORC may then refuse.
            room = file.sections[symbol.section].size - symbol.value
            symbol.size = max(0, min(symbol.size, room))
    used = [s.name for s in file.symbols if s.name.startswith(SECTION_BOUNDS) and not s.section]
    anchors = _define_bounds(file, tag)
    shared = [symbol for symbol in file.symbols if symbol.binding != elf.LOCAL]
    defines = [symbol.name for symbol in shared if symbol.section and symbol.name not in anchors]
    needs = {symbol.name: symbol.binding for symbol in shared if not symbol.section}
    needs.pop("_GLOBAL_OFFSET_TABLE_", None)

    tables = list(_tables(file, tag))
    anchors += (table.symbol for table in tables)
    for section in file.sections:
        if section.name == ".eh_frame":
            # The unwinder takes the padding that ORC would leave after an entry for the end.
            section.alignment = 4
    sections = list(_mark_sections(file, tag))
    return JitObject(
        bytes(file),
        defines,
        [name for name in needs if needs[name] != elf.WEAK],
        [name for name in needs if needs[name] == elf.WEAK],
        thread_locals,
        tables,
        anchors,
        sections,
        used,
    )


def _lowered(module: Module, settings: CodegenSettings, origins: Origins) -> tuple[Module, int]:
    """The module as LLVM is to have it, and the level of the code generator."""
    if settings.shares_locals:
        _export_locals(module, settings.tag, origins)
    module = lowering.lower(module, settings)
    level = lowering.generator_level(module, settings)
    lowering.assume_nothing_is_near(module)
    _keep_unwind_tables(module)
    _emulate_thread_locals(module, settings.machine.triple)
    _ifuncs_as_thunks(module)
    return module, level


def emit(text: str, machine: codegen.Machine, level: int) -> bytes:
    # The link has chosen among them already, and ORC is slow with a section for each function.
    text = fast_edits.without_comdats(text) if "comdat" in text else text
    return codegen.emit(lexer.encode(text), machine, level)


def compile_for_jit(text: str, settings: CodegenSettings, parts: int = 1) -> bytes | Parts:
    """The task that turns one isolated input into a dumped `JitObject`, or says how to."""
    module, level = _lowered(Module(text), settings, {})
    if parts > 1 and (division := divide(module, parts)):
        return Parts(
            [(f"{__name__}:emit", part, settings.machine, level) for part in division.texts],
            (f"{__name__}:join_parts", division.shared_locals, settings.tag),
        )
    return loadable(emit(str(module), settings.machine, level), settings.tag).dump()


def join_parts(shared_locals: dict[str, str], tag: str, objects: list[bytes]) -> bytes:
    return _loadable(join(objects, shared_locals), tag, {}).dump()


def compile_group(
    text: str, settings: CodegenSettings, members: list[bytes], origins: Origins
) -> bytes:
    """The same for merged inputs. Traps and backtraces name a local function as its input did."""
    for member in members:  # one may lack a declaration that another has
        native.verify(member)
    module = Module(text)
    old_names = {new: old for new, (_, old) in origins.items() if new != old}
    for function in module.definitions if old_names else ():
        may_trap = "unreachable" in function.text or marks.TRAP_FUNCTION in function.text
        if may_trap and function.name in old_names:
            lowering.keep_name_for_traps(function, old_names[function.name])
    module, level = _lowered(module, settings, origins)
    file = elf.ObjectFile(emit(str(module), settings.machine, level))
    named = {new: old for new, old in old_names.items() if not old.startswith(lexer.UNNAMED)}
    return _loadable(file, settings.tag, named).dump()


def compile_support(text: str, settings: CodegenSettings) -> bytes:
    """The same for our own runtime code, which needs no rewriting."""
    return loadable(codegen.emit(text.encode(), settings.machine, 2), settings.tag).dump()
