"""Remedies for WebAssembly."""

from __future__ import annotations

from collections.abc import Sequence

from .draft import Draft


def settle_thread_locals(draft: Draft, words: Sequence[str]) -> None:
    """Do what later back ends do by themselves.

    With no atomics there is one thread, so they make these plain variables. Otherwise they take
    the model `localexec`, except on Emscripten.
    """
    if not draft.target.architecture.startswith("wasm"):
        return
    (word,) = words
    has_one_thread = "+bulk-memory" in draft.text and "+atomics" not in draft.text
    is_emscripten = "emscripten" in draft[draft.setting("triple")]
    for found in draft.find(word, r"(?:\s*+\(\s*+\w++\s*+\))?"):
        if has_one_thread:
            draft.drop(*found.span())
        elif not is_emscripten:
            draft.replace(*found.span(), f"{word}(localexec)")
