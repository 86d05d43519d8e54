"""Remedies for the processors and features that an older back end does not know.

Without a feature the back end picks other instructions for the same job, so most can go. Those
that bind it, such as to leave a register alone, can't.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from . import catalogue
from .draft import Draft, Remedy
from .target import architecture_of

_BINDING = re.compile(
    r"reserve-|fix-|harden-|forced-|read-tp-|aapcs-|experimental-zicfi|execute-only|tagged-globals"
    r"|atomics-32|big-endian-instructions|seq-cst-trailing-fence|precise-memory"
)
_FORMER_NAMES = {
    "avx10.1": "avx10.1-512",
    "avx10.2": "avx10.2-512",
    "fp16": "half-precision",
    "sme-f64f64": "sme-f64",
    "sme-i16i64": "sme-i64",
    **{f"sve-{name}": f"sve2-{name}" for name in ("aes", "bitperm", "sha3", "sm4")},
}
# Their front ends list every feature beside the processor, which then only tunes the code.
_PLAIN_PROCESSORS = {
    "aarch64": "generic",
    "arm": "generic",
    "bpf": "v3",
    "riscv32": "generic-rv32",
    "riscv64": "generic-rv64",
    "wasm": "mvp",
}
_NUMBERED = re.compile(r"(ptx|sm_)(\d+)([af]?)")


def _nearest_older(name: str, since: int, first: dict[str, int]) -> str:
    """The highest PTX version or GPU up to this one. PTX for it runs on the newer GPUs."""
    wanted = _NUMBERED.fullmatch(name)
    older = (_NUMBERED.fullmatch(each) for each in first if first[each] < since)
    candidates = [
        (int(each[2]), each[0])
        for each in older
        if each
        and wanted
        and each[1] == wanted[1]
        and not each[3]
        and int(each[2]) <= int(wanted[2])
    ]
    return max(candidates, default=(0, ""))[1]


def lower_features(since: int) -> Remedy:
    def remedy(draft: Draft, _: Sequence[str]) -> None:
        first = catalogue.first_versions("feature", architecture_of(draft))

        def is_newer(feature: str) -> bool:
            return first.get(feature[1:]) == since

        def has_newer(listed: str) -> bool:
            return any(map(is_newer, listed.split(",")))

        for span in draft.string_values("target-features", has_newer):
            features, kept = draft[span].split(","), []
            for feature in features:
                name = feature[1:]
                if not is_newer(feature):
                    kept.append(feature)
                elif feature[0] == "+" and _BINDING.match(name):
                    draft.refuse(span.start, name)
                elif feature[0] == "+" and (not name.startswith("sve-") or "+sve2" in features):
                    older = _FORMER_NAMES.get(name) or _nearest_older(name, since, first)
                    if older and "+" + older not in features:
                        kept.append("+" + older)
            draft.replace_string(span, ",".join(kept))

    return remedy


def ask_for_wide_registers(draft: Draft, features: Sequence[str]) -> None:
    """From LLVM 18 to 21, AVX-512 has only 256 bits without `evex512`, for arguments too."""
    (feature,) = features

    def lacks_it(listed: str) -> bool:
        return "+avx512" in listed and feature not in listed

    for span in draft.string_values("target-features", lacks_it):
        draft.replace_string(span, f"{draft[span]},+{feature}")


def turn_off(draft: Draft, features: Sequence[str]) -> None:
    """For a feature that is now only allowed, and that an older back end would act on."""
    (feature,) = features
    for span in draft.string_values("target-features", lambda listed: f"+{feature}" in listed):
        draft.replace_string(span, draft[span].replace(f"+{feature}", f"-{feature}"))


def respell_processors(older: str) -> Remedy:
    """`older` is the nearest processor whose generated code runs on the newer ones."""

    def remedy(draft: Draft, processors: Sequence[str]) -> None:
        for key in ("target-cpu", "tune-cpu"):
            for span in draft.string_values(key, processors.__contains__):
                draft.replace_string(span, older)

    return remedy


def lower_processors(since: int) -> Remedy:
    def remedy(draft: Draft, _: Sequence[str]) -> None:
        architecture = architecture_of(draft)
        plain = next((p for a, p in _PLAIN_PROCESSORS.items() if architecture.startswith(a)), "")
        first = catalogue.first_versions("processor", architecture)
        newer = {name for name in first if first[name] == since}
        for key in ("target-cpu", "tune-cpu"):
            for span in draft.string_values(key, newer.__contains__):
                older = plain or _nearest_older(draft[span], since, first)
                if older or key == "tune-cpu":
                    draft.replace_string(span, older or "generic")
                else:
                    draft.refuse(span.start, draft[span])

    return remedy
