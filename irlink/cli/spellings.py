"""LLVM's tools take a flag with one dash or two, and so do irlink's commands.

Left to itself, argparse would read `-only-needed` as `-o nly-needed`.
"""

from __future__ import annotations

import argparse
import re
from collections.abc import Mapping, Sequence

# The only flags whose value may follow without a space, as with a C compiler.
_JOINED_VALUE = re.compile(r"-[Oj][0-9]+|-[lL].+")
# LLVM lets a switch have a value, as in `-only-needed=false`.
_TRUE, _FALSE = ("1", "true"), ("0", "false")
# These name an input, which takes its place among the others.
_INPUT_FLAGS = ("--whole-archive",)


def _respelled(argument: str, flags: Mapping[str, argparse.Action]) -> str | None:
    name, equals, value = argument.partition("=")
    bare = name.removeprefix("-").removeprefix("-")
    for spelling in (name, f"--{bare}", f"-{bare}"):
        if spelling in flags:
            return spelling + equals + value
    if argument[:2] in flags and _JOINED_VALUE.fullmatch(argument):
        return argument
    switches = [flags.get(f"-{letter}") for letter in argument[1:]]
    return argument if all(switch and switch.nargs == 0 for switch in switches) else None


def _unknown(argument: str, flags: Mapping[str, argparse.Action]) -> str:
    from difflib import get_close_matches

    name = argument.partition("=")[0]
    message = f"unrecognized flag: {name}"
    if similar := get_close_matches(f"--{name.lstrip('-')}", flags, n=1, cutoff=0.8):
        return f"{message} (did you mean {similar[0]}?)"
    if name[:2] in flags and flags[name[:2]].nargs != 0:
        return f"{message} (a value of {name[:2]} needs a space before it)"
    return message


def canonical(arguments: Sequence[str], parser: argparse.ArgumentParser) -> list[str]:
    """The arguments, with each flag as `parser` spells it. An unknown flag is bad usage."""
    flags = parser._option_string_actions
    result: list[str] = []
    rest = iter(arguments)
    for argument in rest:
        if argument == "--":
            result += map(as_file_name, rest)
            continue
        if argument == "-" or not argument.startswith("-"):
            result.append(argument)
            continue
        flag = _respelled(argument, flags) or parser.error(_unknown(argument, flags))
        name, equals, value = flag.partition("=")
        action = flags.get(name)
        if action and action.nargs == 0 and value.lower() in _TRUE:
            result.append(name)
        elif action and action.nargs == 0 and value.lower() in _FALSE:
            result = [earlier for earlier in result if earlier != name]
            if (opposite := f"--no-{name[2:]}") in flags:
                result.append(opposite)
        elif action and action.nargs is None and not equals:
            value = next(rest, "--")  # without a value, the parser will say that it wants one
            result += [name, value]
        else:
            result.append(flag)
        if name in _INPUT_FLAGS:
            result.append(as_file_name(value))
    return result


def as_file_name(argument: str) -> str:
    """A name that no parser takes for a flag."""
    return f"./{argument}" if argument.startswith("-") and argument != "-" else argument
