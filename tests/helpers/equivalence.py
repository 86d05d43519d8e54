"""Compares two linked modules by meaning, on LLVM's own printing and with none of irlink's code.

Names of types, local symbols, attribute groups and metadata are replaced by what they stand for.
"""

import re
from hashlib import sha256

from helpers.tools import run_tool

NAME = r'(?:[-\w$.]+|"[^"]*")'
TOKEN = re.compile(rf'[@%]{NAME}|[!#]\d+|"[^"]*"|;.*')
LOCAL = re.compile(rf"(?:define|@{NAME} =) (?:private|internal) ")
DISCARDABLE = re.compile(
    rf"declare |(?:define|@{NAME} =) "
    r"(?:private|internal|linkonce|linkonce_odr|available_externally|external|extern_weak) "
)
# LLVM unites debug types by their ODR identifier and irlink does not, so only these are followed.
FOLLOWED_DEBUG_FIELDS = re.compile(r'\b(?:name|linkageName|line|column|filename): ("[^"]*"|\d+)')


def printed(text):
    """As LLVM 22 prints it. It must be valid, and raise no warning."""
    done = run_tool("opt-22", "-S", "-passes=verify", input=text)
    assert not done.stderr, done.stderr
    return done.stdout


class Printed:
    def __init__(self, text):
        self.symbols, self.parts, self.named, self.settings = {}, {}, {}, []
        self.comdats, self._memo = {}, {}
        for entity in re.findall(r"^define .*?^}|^[^;\s][^\n]*", text, re.M | re.S):
            first = entity.partition("\n")[0]
            if entity.startswith(("define", "declare", "@")):
                self.symbols[re.search(rf"@{NAME}", first)[0]] = entity
            elif found := re.match(rf"(?:attributes )?([#!]\d+|%{NAME}) = (?:type )?(.*)", first):
                self.parts[found[1]] = found[2]
            elif found := re.match(rf"\$({NAME}) = comdat (\w+)", first):
                self.comdats[found[1]] = found[2]
            elif found := re.match(r"(!\S+) = !\{(.*)\}", first):
                self.named[found[1]] = found[2]
            elif not entity.startswith("source_filename"):
                self.settings.append(entity)

    def is_local(self, name):
        return bool(LOCAL.match(self.symbols[name])) or name[1:].isdigit()

    def _stands_for(self, token, depth):
        if token[0] == ";":
            return ""
        if token in self.symbols and self.is_local(token):
            return f"<local {self._digest(token, depth - 1)}>" if depth else "<local>"
        if token not in self.parts or (token[0] == "%" and token[1:].isdigit() and depth == 3):
            return token
        body = self.parts[token]
        if kind := re.match(r"(?:distinct )?!DI\w+", body):
            return f"{kind[0]}{FOLLOWED_DEBUG_FIELDS.findall(body)}"
        if (token, depth) not in self._memo:
            self._memo[token, depth] = self.expand(body, depth - 1) if depth else "..."
        return self._memo[token, depth]

    def _digest(self, name, depth):
        if (name, depth) not in self._memo:
            self._memo[name, depth] = sha256(self.meaning(name, depth).encode()).hexdigest()[:8]
        return self._memo[name, depth]

    def expand(self, text, depth=3):
        return TOKEN.sub(lambda found: self._stands_for(found[0], depth), text)

    def meaning(self, name, depth=3):
        def comdat(found):
            chosen = found[1] or name[1:]
            return f" comdat<{chosen} {self.comdats[chosen]}>"

        head, newline, body = self.symbols[name].partition("\n")
        head = re.sub(rf" comdat(?:\(\$({NAME})\))?(?=[, ]|$)", comdat, head)
        text = self.expand(head.replace(name, "SELF", 1) + newline + body, depth)
        return "\n".join(line.rstrip() for line in text.splitlines())


def differences(ours, reference, printed=printed):
    """How `ours` departs from `reference`, other than by keeping unused discardable symbols."""
    ours, reference = Printed(printed(ours)), Printed(printed(reference))
    found = []

    def compare(what, mine, theirs):
        if mine != theirs:
            found.append(f"{what}:\n  ours:   {str(mine)[:1500]}\n  theirs: {str(theirs)[:1500]}")

    compare("settings", ours.settings, reference.settings)
    for name in reference.symbols:
        if not reference.is_local(name):
            compare(name, name in ours.symbols and ours.meaning(name), reference.meaning(name))
    for name in ours.symbols.keys() - reference.symbols.keys():
        if not (ours.is_local(name) or DISCARDABLE.match(ours.symbols[name])):
            compare(name, ours.meaning(name), None)
    local_meanings = {ours.meaning(name) for name in ours.symbols if ours.is_local(name)}
    for name in filter(reference.is_local, reference.symbols):
        if reference.meaning(name) not in local_meanings:
            compare(name, name in ours.symbols and ours.meaning(name), reference.meaning(name))
    for name in ours.named.keys() | reference.named.keys():
        mine, theirs = (
            [each.expand(operand) for operand in each.named.get(name, "").split(", ")]
            for each in (ours, reference)
        )
        compare(name, *((sorted(mine), sorted(theirs)) if "flags" in name else (mine, theirs)))
    return found
