"""Damaged input gives a result or an `irlink.Error`. Any other end is a failure by itself."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Sequence
from functools import partial

from hypothesis import strategies as st

import irlink
import irlink.jit
from irlink.fuzz.generate import archives
from irlink.fuzz.generate.strategies import FEATURES, Program, programs
from irlink.jit.kernels import container
from irlink.llvm import native

from .cases import Case

_TOKEN = re.compile(rb"[-\w$.@%!#]+|\S")
_SPLINTERS = (
    *b'" { } ( ) [ ] < > , = * ; /* @ % ! # @0 %0 !0 #0 !99 ... \0 \xff \r -1 4294967296'.split(
        b" "
    ),
    *b"define declare global alias comdat appending type void ptr i0 label call".split(),
)
_KERNEL = b"""define void @tile(ptr %0, ptr %1, ptr %2, ptr %3, ptr %4) {
  %out = load ptr, ptr %0
  store i32 1, ptr %out
  ret void
}
"""
_PIPELINES = ("", "", "trap-unreachable", "specialize", "inline-enzyme-regions")
# Places are fractions, so that they keep their meaning while the input shrinks.
_PLACES = st.integers(0, 9999).map(lambda place: place * 7919 % 10_000 / 10_000)

Damage = Callable[[bytes], bytes]


def _set_byte(place: float, value: int, data: bytes) -> bytes:
    at = int(place * len(data))
    return data[:at] + bytes([value]) + data[at + 1 :]


def _cut(place: float, length: int, data: bytes) -> bytes:
    at = int(place * len(data))
    return data[:at] + data[at + length :]


def _replace_token(place: float, new: bytes | float, data: bytes) -> bytes:
    """By a splinter, or by the token from another place, which often still parses."""
    tokens = list(_TOKEN.finditer(data))
    if not tokens:
        return data
    old = tokens[int(place * len(tokens))]
    text = new if isinstance(new, bytes) else tokens[int(new * len(tokens))][0]
    return data[: old.start()] + text + data[old.end() :]


def _repeat_line(place: float, times: int, data: bytes) -> bytes:
    lines = data.split(b"\n")
    at = int(place * len(lines))
    return b"\n".join(lines[:at] + lines[at : at + 1] * times + lines[at + 1 :])


def _damage(
    how: Callable[..., bytes], *choices: st.SearchStrategy[object]
) -> st.SearchStrategy[Damage]:
    return st.builds(partial, st.just(how), _PLACES, *choices)


_DAMAGES = st.one_of(
    _damage(_replace_token, st.sampled_from(_SPLINTERS) | _PLACES),
    _damage(_set_byte, st.integers(0, 255)),
    _damage(_cut, st.sampled_from((1, 4, 60, 2**30))),
    _damage(_repeat_line, st.sampled_from((0, 2))),
)


def _archive(members: Sequence[bytes], field: str, damage: Damage) -> bytes:
    """Headers are a small part of an archive, so one of their fields gets damage of its own."""
    parts = [archives.MAGIC]
    entries = [(b"//", b"a-member-with-a-long-name.ll/\n"), *((b"/0", each) for each in members)]
    for index, (name, data) in enumerate(entries):
        fields = {"name": name, "size": b"%d" % len(data)}
        if index == 1:
            fields[field] = damage(fields[field])
        parts.append(archives.member(fields["name"], fields["size"], data))
    return b"".join(parts)


def _damaged(program: Program, form: str, damages: list[Damage], field: str, pipeline: str) -> Case:
    case = Case.of(program, pipeline=pipeline)
    files = dict(case.files)
    data = files.pop("m0.ll")
    if form == "bc":
        data = native.to_bitcode(data)
    elif form == "a":
        files, data, damages = {}, _archive([data, *files.values()], field, damages[0]), damages[1:]
    elif form == "irx":
        files, data = {}, container.encode(container.Container(("tile",), _KERNEL))
    for damage in damages:
        data = damage(data)
    return case._replace(files={f"damaged.{form}": data, **files})


def damage_cases() -> st.SearchStrategy[Case]:
    return st.builds(
        _damaged,
        programs(FEATURES, max_modules=2),
        st.sampled_from(("ll", "bc", "a", "ll", "irx", "ll")),
        st.lists(_DAMAGES, min_size=1, max_size=2),
        st.sampled_from(("size", "name")),
        st.sampled_from(_PIPELINES),
    )


def check_damage(case: Case) -> None:
    (name, data), *others = case.files.items()
    inputs = [data, *(other for _, other in others)]
    options = {"cache": False, "pipeline": case.facts["pipeline"], **case.facts["options"]}
    with contextlib.suppress(irlink.Error):
        irlink.link(inputs, **options)
    if name.endswith(".ll"):
        with contextlib.suppress(irlink.Error):
            irlink.parse(data, verify=False)
    if name.endswith(".irx"):
        with contextlib.suppress(irlink.Error):
            irlink.jit.Executable.load(data)
