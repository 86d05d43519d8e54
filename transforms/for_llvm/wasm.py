"""Remedies for WebAssembly."""

from __future__ import annotations

from collections.abc import Sequence

from .draft import Draft


def name_the_thread_model(draft: Draft, words: Sequence[str]) -> None:
    """Only Emscripten has a model other than `localexec`. LLVM 14 wants that spelled out."""
    is_emscripten = "emscripten" in draft[draft.setting("triple")]
    if draft.target.architecture.startswith("wasm") and not is_emscripten:
        (word,) = words
        for found in draft.find(word, r"(?:\s*+\(\s*+\w++\s*+\))?"):
            draft.replace(*found.span(), f"{word}(localexec)")
