"""The functions that a code generator may call although no input's IR names them.

It turns a wide division into `__udivti3`, `frem` into `fmod`, and a copy into `memcpy`. Which of
these it does depends on the target and on the optimiser, so this answers *may*: a function counts
if the inputs' text has the words that could lead to it. (lld takes every one that it knows.)
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache

from irlink.ir.mangling import VERBATIM

from .input_module import InputModule
from .object_names import target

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


@cache
def _any_call() -> re.Pattern[str]:
    """One pattern for all, since an archive may offer a hundred thousand names."""
    return re.compile("|".join(re.sub(r"\?P<\w+>", "?:", names) for names, _ in _CALLS))


def back_end_calls(units: Collection[InputModule], among: Iterable[str]) -> Iterator[str]:
    """Those of the names that the machine code of these units may use. A GPU's uses none."""
    if any(target(unit).is_gpu for unit in units):
        return

    @cache
    def is_there(sign: str) -> bool:
        return not sign or any(re.search(sign, unit.text) for unit in units)

    for name in among:
        symbol = name.removeprefix(VERBATIM)
        if not _any_call().fullmatch(symbol):
            continue
        for names, signs in _CALLS:
            if found := re.fullmatch(names, symbol):
                parts = found.groupdict()
                modes = re.findall("..", parts.get("modes", ""))
                has_types = all(is_there(_RARE_MODES.get(mode, "")) for mode in modes)
                if has_types and any(is_there(sign.format(parts.get("stem"))) for sign in signs):
                    yield name
                    break
