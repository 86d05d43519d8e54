"""The functions that a code generator may call although no input's IR names them.

It turns a wide division into `__udivti3`, `frem` into `fmod`, and a copy into `memcpy`. Which of
these it does depends on the target and on the optimiser, so this answers *may*: a function counts
if the inputs' text has the words that could lead to it. (lld takes every one that it knows.)
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache

from irlink.ir.mangling import VERBATIM, ir_name
from irlink.support.options import Options

from .input_module import InputModule
from .object_names import assembly_names, has_assembly, symbol_prefix, target
from .outlined_module import OutlinedModule

_ALWAYS = ("",)
_ATOMICS = ("atomic", "cmpxchg", "fence")
_FLOATS = ("half", "bfloat", "float", "double", "fp128", "x86_fp80")
_MATH = (
    "a?(?:cos|sin|tan)|(?:cos|sin|tan)h|atan2|sqrt|pow|(?:exp|log)(?:2|10)?|ldexp|frexp|modf"
    "|floor|ceil|trunc|l{0,2}r(?:int|ound)|roundeven|nearbyint|fma|copysign"
)
_WIDTH = "(?:f|l|f128)?"
# libgcc's names for the types of a helper. Any code may come to use the plainer ones.
_RARE_MODES = {
    "ti": "i(?:6[5-9]|[7-9][0-9]|1[0-2][0-9])[ >]",
    "tf": "fp128",
    "xf": "x86_fp80",
    "hf": "half",
    "bf": "bfloat",
}
_MODES = "(?P<modes>(?:[qhsdt]i|[hbsdxtk]f){1,2})[234]?"

# A pattern of names, and the signs of which one must be in the text. `{}` is the pattern's `stem`.
_CALLS = (
    # An optimiser makes these of plain loops.
    ("mem(?:cpy|move|set)", _ALWAYS),
    ("__aeabi_.*|_{0,3}chkstk(?:_ms)?|__probestack|__rust_probestack", _ALWAYS),
    ("_{0,2}bzero", ("@llvm.memset",)),
    ("bcmp", ("@memcmp",)),
    (f"(?P<stem>{_MATH}){_WIDTH}", ("@llvm.{}.", ".constrained.{}.")),
    (f"sincos{_WIDTH}", ("@llvm.sin",)),
    (f"fmod{_WIDTH}", ("frem",)),
    (f"f(?P<stem>min|max){_WIDTH}", (".{}num.", ".reduce.f{}.")),
    (f"f(?P<stem>min|max)imum(?:_num)?{_WIDTH}", (".{}imum",)),
    (f"__u?(?:div|mod|divmod){_MODES}", ("div", "rem ")),
    (f"__mulo?{_MODES}", ("mul", "getelementptr")),
    (f"__(?:ashl|ashr|lshr){_MODES}", ("shl", "shr", "fsh")),
    (f"__(?:clz|ctz|popcount){_MODES}", ("@llvm.ct",)),
    (f"__powi{_MODES}", ("powi.",)),
    (f"__(?:add|sub|neg|eq|ne|ge|gt|le|lt|unord|extend|trunc){_MODES}", _FLOATS),
    (f"__(?:fix|fixuns|float|floatun){_MODES}", ("fpto", "itofp", "round.", "rint.")),
    ("__gnu_[hf]2[hf]_ieee", ("half", "fp16")),
    ("__(?:atomic|sync)_.*|__aarch64_(?:cas|swp|ld(?:add|clr|eor|set))[0-9].*", _ATOMICS),
    ("__stack_chk_(?:fail|guard)|__security_(?:check_)?cookie|__ssp_canary_word", ("ssp",)),
    ("_Unwind_(?:SjLj_)?Resume|__cxa_end_cleanup", ("resume",)),
    ("_{2,3}tls_get_addr|__emutls_get_address", ("thread_local",)),
    ("__morestack", ("split-stack",)),
    ("__clear_cache", ("@llvm.clear_cache",)),
    ("(?P<stem>_{0,2}mcount|__fentry__|__cyg_profile_func_.*)", ('{}"', "fentry-call")),
)
# What an optimiser makes of other calls into the C library.
_SIMPLER_CALLS = (
    ("puts|putchar", ("@printf", "@puts")),
    ("fputs|fputc|fwrite", ("@fprintf", "@fputs", "@fwrite")),
    (
        "strlen|st[rp]cpy|strchr|mem(?:r?chr|cmp)",
        ("@st[rp]n?(?:c[aphms]|len|str|rchr)", "@sn?printf"),
    ),
    ("calloc", ("@malloc",)),
)

_Table = tuple[tuple[str, tuple[str, ...]], ...]


@cache
def _any_call(table: _Table) -> re.Pattern[str]:
    """One pattern for all, since an archive may offer a hundred thousand names."""
    return re.compile("|".join(re.sub(r"\?P<\w+>", "?:", names) for names, _ in table))


def _has_sign(unit: InputModule, sign: str) -> bool:
    """Bitcode holds its symbols' names as plain bytes, so it need not be printed to lack one."""
    name = sign[1:].encode() if sign.startswith(("@", ".")) else b""
    if isinstance(unit, OutlinedModule) and not re.search(name, unit.bitcode):
        return False
    return re.search(sign, unit.text) is not None


def _calls(table: _Table, units: Collection[InputModule], among: Iterable[str]) -> Iterator[str]:
    if any(target(unit).is_gpu for unit in units):
        return

    @cache
    def is_there(sign: str) -> bool:
        return not sign or any(_has_sign(unit, sign) for unit in units)

    any_call = _any_call(table)
    for name in among:
        symbol = name.removeprefix(VERBATIM)
        if not any_call.fullmatch(symbol):
            continue
        for names, signs in table:
            if found := re.fullmatch(names, symbol):
                parts = found.groupdict()
                modes = re.findall("..", parts.get("modes", ""))
                has_types = all(is_there(_RARE_MODES.get(mode, "")) for mode in modes)
                if has_types and any(is_there(sign.format(parts.get("stem"))) for sign in signs):
                    yield name
                    break


def back_end_calls(units: Collection[InputModule], among: Iterable[str]) -> Iterator[str]:
    """Those of the names that the machine code of these units may use. A GPU's uses none."""
    return _calls(_CALLS, units, among)


def _local_names(unit: InputModule) -> set[str]:
    names = {
        symbol.name
        for symbol in unit.summary.symbols
        if symbol.is_local and not symbol.name.startswith(("_Z", "."))
        if not symbol.shape.marks  # a device function's id comes from its name
    }
    if has_assembly(unit):
        prefix = symbol_prefix(unit)
        names.update(ir_name(label, prefix) for label in assembly_names(unit).own)
    return names


def capturing_locals(units: list[InputModule], options: Options) -> dict[InputModule, set[str]]:
    """The local symbols that, in one module, would get another input's calls of a library.

    One that the user names is left out, as it must keep that name.
    """
    named = {*options.export, *options.roots, *options.device}
    table = _CALLS + _SIMPLER_CALLS
    owners: dict[str, list[InputModule]] = {}
    for unit in units:
        for name in _local_names(unit) - named:
            if _any_call(table).fullmatch(name.removeprefix(VERBATIM)):
                owners.setdefault(name, []).append(unit)
    found: dict[InputModule, set[str]] = {}
    for caller in units:
        if not owners:
            break
        for name in list(_calls(table, [caller], owners)):
            for owner in owners.pop(name):
                if owner is caller:
                    owners[name] = [owner]  # a later input may call it too
                else:
                    found.setdefault(owner, set()).add(name)
    return found
