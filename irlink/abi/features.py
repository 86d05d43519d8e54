"""What a function's own attributes say about the registers that its values can travel in."""

from __future__ import annotations

import re
from collections.abc import Collection

from irlink.ir.syntax.attributes import Attributes
from irlink.ir.target import Triple

SOFT_FLOAT = "soft-float"

_WITHOUT_AVX = re.compile(
    "generic|core2|nocona|penryn|nehalem|corei7|westmere|atom|bonnell|silvermont"
    "|goldmont(-plus)?|tremont|k8|x86-64(-v2)?"
)


def _features(attributes: Attributes) -> list[str]:
    listed = attributes.value('"target-features"')
    return listed.split(",") if listed else []


def _is_switched_off(features: list[str], name: str, implied_by: tuple[str, ...] = ()) -> bool:
    """The last word on a feature counts."""
    for feature in reversed(features):
        if feature == f"-{name}":
            return True
        if feature == f"+{name}" or feature.startswith(implied_by):
            break
    return False


def widest_vector(attributes: Attributes, lists_all_features: bool) -> int | None:
    """The bits of x86-64's widest vector register, if that is known."""
    features = _features(attributes)
    if any(feature.startswith("+avx512") for feature in features):
        return 512
    processor = attributes.value('"target-cpu"') or "generic"
    if not (lists_all_features or _WITHOUT_AVX.fullmatch(processor)):
        return None
    return 256 if any(feature.startswith(("+avx", "+fma")) for feature in features) else 128


def lacking(
    attributes: Attributes, triple: str, arguments: Collection[str], results: Collection[str]
) -> frozenset[str]:
    """The features without which values of these types go elsewhere, and that are missing.

    The types are named as in IR, with "vector" for any vector.
    """
    features, target = _features(attributes), Triple.parse(triple)
    architecture, types = target.architecture, {*arguments, *results}
    if architecture.startswith("riscv"):
        if not features or "+d" in features:
            return frozenset()
        return frozenset({"d"} if "+f" in features else {"d", "f"})
    if architecture.startswith("aarch64"):
        is_off = _is_switched_off(features, "fp-armv8", implied_by=("+neon", "+sve"))
        return frozenset({"fp-armv8"} if is_off else ())
    if not _has_floats_in_registers(target, bool(results)):
        return frozenset()
    if attributes.value('"use-soft-float"') == "true" or "+soft-float" in features:
        return frozenset({SOFT_FLOAT})
    missing = set()
    if architecture in ("", "x86_64"):
        if types - {"x86_fp80"} and _is_switched_off(features, "sse", ("+sse", "+ssse", "+avx")):
            missing.add("sse")
        if "x86_fp80" in results and _is_switched_off(features, "x87"):
            missing.add("x87")
    return frozenset(missing)


def _has_floats_in_registers(target: Triple, has_float_result: bool) -> bool:
    """Whether soft floats would travel differently at all."""
    architecture = target.architecture
    if architecture.startswith("arm"):
        return target.is_hard_float
    if architecture == "x86":  # its arguments are on the stack either way
        return has_float_result
    return architecture == "" or architecture.startswith(("x86_64", "mips", "ppc", "sparc", "sys"))
