"""What the JIT's runtime gives a program, as IR that is built into it instead.

Each piece is weak or private, so any number of built objects can be linked together.
"""

from __future__ import annotations

from collections.abc import Collection

from irlink.ir import marks
from irlink.ir.syntax import lexer
from irlink.ir.target import Triple
from irlink.jit.codegen.settings import DEVICE_CALL_SITE, TRAP_SITE
from irlink.jit.loader.runtime import TRAP_STATUS, trap_error

NAMES = (marks.TRAP_FUNCTION, marks.EXTRACT_POINTER, TRAP_SITE)

_KNOWN_CODES = range(4)
_SYSTEMS_WITH_LIBC = ("linux", "darwin", "freebsd", "netbsd", "openbsd")
_NOT_ON_HOST = (
    f"a device pointer is not a host address, and no library defines '{marks.EXTRACT_POINTER}'"
)


def _string(name: str, text: str) -> str:
    return f"@{name} = private constant [{len(text) + 1} x i8] c{lexer.quote(text + chr(0))}\n"


def _reporting_trap() -> str:
    """It says what `runtime.trap_error` says, and ends the process as `irlink run` does."""
    strings = _string("irlink.report", "error: trap with code %lld: %s\n%s")
    strings += _string("irlink.no_site", "the trap function was called")
    strings += _string("irlink.no_note", "")
    strings += _string("irlink.status", DEVICE_CALL_SITE)
    choices, note = "", "@irlink.no_note"
    for code in _KNOWN_CODES:
        strings += _string(f"irlink.note.{code}", f"{trap_error(code, None)}\n".partition("\n")[2])
        choices += f"""
            %is.{code} = icmp eq i64 %code, {code}
            %note.{code} = select i1 %is.{code}, ptr @irlink.note.{code}, ptr {note}"""
        note = f"%note.{code}"
    return f"""{strings}
        declare i32 @fflush(ptr)
        declare i32 @dprintf(i32, ptr, ...)
        declare i32 @strncmp(ptr, ptr, i64)
        declare void @_exit(i32)
        define weak void @{marks.TRAP_FUNCTION}(i64 %code) {{ {choices}
            %site = load ptr, ptr @{TRAP_SITE}.latest
            %is_known = icmp ne ptr %site, null
            %where = select i1 %is_known, ptr %site, ptr @irlink.no_site
            %order = call i32 @strncmp(ptr %where, ptr @irlink.status, i64 {len(DEVICE_CALL_SITE)})
            %is_status = icmp eq i32 %order, 0
            %note = select i1 %is_status, ptr @irlink.no_note, ptr {note}
            call i32 @fflush(ptr null)
            call i32 (i32, ptr, ...) @dprintf(i32 2, ptr @irlink.report, i64 %code, ptr %where, ptr %note)
            call void @_exit(i32 {TRAP_STATUS})
            unreachable
        }}"""  # noqa: E501


# Traps are final, so one variable serves all threads. It is visible so that a library's stub can
# tell the trap function of the program that loads it.
_SITE = f"""
    @{TRAP_SITE}.latest = weak global ptr null
    define weak hidden void @{TRAP_SITE}(ptr %site) {{
        store ptr %site, ptr @{TRAP_SITE}.latest
        ret void
    }}"""

# On a GPU or with no system there is nowhere to print.
_SILENT_SITE = f"define weak hidden void @{TRAP_SITE}(ptr %site) {{ ret void }}"
_SILENT_TRAP = f"""
    declare void @llvm.trap()
    define weak void @{marks.TRAP_FUNCTION}(i64 %code) {{
        call void @llvm.trap()
        unreachable
    }}"""

# CUDA-Q's device pointer is { handle, size, device }. On the device -1 the handle is an address.
_RESOLVER = f"""{_string("irlink.not_on_host", _NOT_ON_HOST)}
    define weak ptr @{marks.EXTRACT_POINTER}(ptr %pointer) {{
        %device.at = getelementptr i64, ptr %pointer, i32 2
        %device = load i64, ptr %device.at
        %is_host = icmp eq i64 %device, -1
        br i1 %is_host, label %host, label %elsewhere
    host:
        %handle = load i64, ptr %pointer
        %address = inttoptr i64 %handle to ptr
        ret ptr %address
    elsewhere:
        call void @{TRAP_SITE}(ptr @irlink.not_on_host)
        call void @{marks.TRAP_FUNCTION}(i64 2)
        ret ptr null
    }}"""


def support_module(needed: Collection[str], provided: Collection[str], triple: str) -> str:
    """Definitions of the `needed` ones among `NAMES`, unless they are `provided` elsewhere."""
    can_print = Triple.parse(triple).system in _SYSTEMS_WITH_LIBC
    parts = [_SITE if can_print else _SILENT_SITE]
    if marks.TRAP_FUNCTION in provided:
        parts.append(f"declare void @{marks.TRAP_FUNCTION}(i64)")
    else:
        parts.append(_reporting_trap() if can_print else _SILENT_TRAP)
    if marks.EXTRACT_POINTER in needed and marks.EXTRACT_POINTER not in provided:
        parts.append(_RESOLVER)
    return "\n".join(parts)
