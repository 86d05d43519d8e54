"""LLVM's bitstream: nested blocks of records, each a code and a row of numbers.

Positions count bits. A block states its length, so one that is of no interest costs nothing.
"""

from __future__ import annotations

import re
from binascii import b2a_base64
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, lru_cache

BLOCK_INFO = 0
NESTED = -1  # the code of an entry that is a block; `Block.nested` is then that block
Record = tuple[int, Sequence[int]]
Abbreviation = tuple[tuple[int, int], ...]  # an encoding and its width, or a literal and its value

_END_BLOCK, _ENTER_BLOCK, _DEFINE_ABBREVIATION, _UNABBREVIATED, _FIRST_ABBREVIATION = range(5)
_LITERAL, _FIXED, _VARIABLE, _ARRAY, _CHAR6, _BLOB = range(6)
_SET_BLOCK_KIND = 1
_WIDEST_FIELD = 32
_LONGEST_NUMBER = 78  # 64 bits, in groups of six
_FEW, _MANY = 8, 512
_USUAL_DEFINITION, _OPENING = 256, 2**18 - 1
_WINDOW_BITS, _MOST_PARTS = 3 * 2**12, 2**16
_LETTERS, _DIGITS = b"abcdefghijklmnopqrstuvwxyz", b"0123456789"
_CHAR6_ALPHABET = _LETTERS + _LETTERS.upper() + _DIGITS + b"._"
_BASE64_VALUES = bytes.maketrans(_LETTERS.upper() + _LETTERS + _DIGITS + b"+/", bytes(range(64)))
# From two octal digits, the lower first, that were read as one hexadecimal byte.
_OCTAL_VALUES = bytes(byte >> 4 & 7 | (byte & 7) << 3 for byte in range(256))
_CHAR6_VALUES = bytes.maketrans(bytes(range(64)), _CHAR6_ALPHABET)
# A group of six bits with its highest set says that the number goes on.
_ENDS_A_NUMBER = bytes(group < 32 for group in range(256))


class Unreadable(Exception):
    """The bitcode is damaged, or has a form that only LLVM reads."""


def _six_bit_groups(bits: int, count: int) -> bytes:
    """At least `count` groups, the lowest first. Base64 cuts them far faster than a loop can."""
    size = (count + 3) // 4 * 3
    encoded = b2a_base64((bits & (1 << size * 8) - 1).to_bytes(size), newline=False)
    return encoded.translate(_BASE64_VALUES)[::-1]


def _join(groups: bytes) -> list[int]:
    numbers, number, shift = [], 0, 0
    for group in groups:
        if group < 32:
            numbers.append(number | group << shift if shift else group)
            number = shift = 0
        else:
            number |= group - 32 << shift
            shift += 5
            if shift > 2 * _WIDEST_FIELD:
                raise Unreadable("a number is too long")
    return numbers


_joined = lru_cache(maxsize=2**12)(_join)


@cache
def _row_pattern(code: int, lengths: tuple[int, ...]) -> re.Pattern[str]:
    """An unabbreviated record in octal digits, the lowest first, or else the empty string."""
    count, number = sum(lengths), "(?:.[4-7])*+.."
    parts = "".join(f"((?:{number}){{{length}}})" for length in lengths)
    return re.compile(f"{_UNABBREVIATED}{code & 7}{code >> 3}{count & 7}{count >> 3}{parts}|")


class _Parts(dict[str, list[int]]):
    """Numbers, by their octal digits. A hit never leaves C."""

    def __missing__(self, digits: str) -> list[int]:
        if len(self) > _MOST_PARTS:
            self.clear()
        numbers = self[digits] = _join(bytes.fromhex(digits).translate(_OCTAL_VALUES))
        return numbers


_parts = _Parts()
# By its opening, the last definition of an abbreviation: its length, its bits and its meaning.
_definitions: dict[int, tuple[int, int, Abbreviation]] = {}


class Block:
    """A block that is being read. `position` may be set to the start of any of its records."""

    nested: Block
    blob, blob_start = b"", 0  # of the last record that had one

    def __init__(
        self, data: bytes, position: int, shared: Mapping[int, list[Abbreviation]]
    ) -> None:
        """`position` is after the number that says "block". `shared` has abbreviations by kind."""
        self.data, self.position, self.shared = data, position, shared
        self.end = len(data) * 8
        self.kind, self._width = self.variable(8), self.variable(4)
        self._align()
        length = self.fixed(32) * 32
        self.start = self.position
        self._require(length)
        self.end = self.start + length
        if not 2 <= self._width <= _WIDEST_FIELD:
            raise Unreadable("a block's codes have no sound width")
        self._abbreviations = list(shared.get(self.kind, ()))

    @classmethod
    def at_top(cls, data: bytes, offset: int) -> Block:
        return cls(data, offset * 8 + 2, {})

    def moved_to(self, start: int, end: int) -> Block:
        """This reader, now of another block of the same kind, between these offsets of bytes."""
        self.position = self.start = start * 8
        self.end = min(end, len(self.data)) * 8
        self._abbreviations = list(self.shared.get(self.kind, ()))
        return self

    @property
    def contents(self) -> bytes:
        return self.data[self.start >> 3 : self.end >> 3]

    def _require(self, bits: int) -> None:
        if self.position + bits > self.end:
            raise Unreadable("a block ends too soon")

    def _align(self) -> None:
        self.position += -self.position % 32

    def _peek(self, bits: int) -> int:
        """At least that many bits, or zeros past the end."""
        position = self.position
        window = self.data[position >> 3 : (position + bits >> 3) + 1]
        return int.from_bytes(window, "little") >> (position & 7)

    def fixed(self, width: int) -> int:
        value = self._peek(width) & (1 << width) - 1
        self.position += width
        return value

    def variable(self, width: int) -> int:
        more = 1 << width - 1
        bits, value = self._peek(160), 0
        for shift in range(0, 2 * _WIDEST_FIELD + 1, width - 1):
            value |= (bits & more - 1) << shift
            self.position += width
            if not bits & more:
                return value
            bits >>= width
        raise Unreadable("a number is too long")

    def _few_variables(self, count: int) -> list[int]:
        """For so few, a loop costs half as much as cutting the groups in bulk."""
        bits, used, numbers = self._peek(count * _LONGEST_NUMBER), 0, []
        for _ in range(count):
            group = bits >> used & 63
            number, shift, used = group & 31, 5, used + 6
            while group > 31:
                group = bits >> used & 63
                number, shift, used = number | (group & 31) << shift, shift + 5, used + 6
            numbers.append(number)
        if used > count * _LONGEST_NUMBER:
            raise Unreadable("a number is too long")
        self.position += used
        return numbers

    def variables(self, count: int, wanted: bool = True) -> Sequence[int]:
        """Numbers in groups of six bits, as most are."""
        if count <= _FEW:
            return self._few_variables(count)
        self._require(count * 6)
        taken = 2 * count
        while True:
            groups = _six_bit_groups(self._peek(taken * 6 + 24), taken)
            ends = groups.translate(_ENDS_A_NUMBER)
            if ends.count(1) >= count:
                break
            taken *= 2
        length, missing = 0, count
        while missing:
            start, length = length, length + missing
            missing -= ends.count(1, start, length)
        self.position += length * 6
        if not wanted:
            return ()
        if length == count:
            return groups[:length]
        second = ends.index(1) + 1  # records often differ only in their first number, an id
        return _join(groups[:second]) + _joined(groups[second:length])

    def _array(self, encoding: int, width: int, count: int, wanted: bool) -> Sequence[int]:
        self._require(count * max(width, 1))
        if encoding == _VARIABLE:
            if width == 6:
                return self.variables(count, wanted)
            return [self.variable(width) for _ in range(count)]
        if not wanted:
            self.position += count * width
            return ()
        if encoding == _CHAR6:
            return _six_bit_groups(self.fixed(count * 6), count)[:count].translate(_CHAR6_VALUES)
        if width == 8:
            return self.fixed(count * 8).to_bytes(count, "little")
        if count > _MANY or not width:  # each shift below copies the whole array
            return [self.fixed(width) for _ in range(count)]
        bits, mask = self.fixed(count * width), (1 << width) - 1
        return [bits >> shift & mask for shift in range(0, count * width, width)]

    def _read_blob(self, size: int) -> None:
        self._align()
        self._require(size * 8)
        self.blob_start = self.position
        self.blob = self.data[self.position >> 3 : (self.position >> 3) + size]
        self.position += size * 8
        self._align()

    def _abbreviated(self, abbreviation: Abbreviation, skipped: Collection[int]) -> Record:
        """The fields come from one window of bits, as a call for each takes twice as long."""
        start, used, numbers = self.position >> 3, self.position & 7, []
        bits = int.from_bytes(self.data[start : start + 16 * len(abbreviation)], "little")
        for encoding, width in abbreviation:
            if encoding == _LITERAL:
                numbers.append(width)
                continue
            number = bits >> used & (1 << width) - 1
            used += width
            if encoding == _FIXED:
                numbers.append(number)
            elif encoding == _CHAR6:
                numbers.append(_CHAR6_ALPHABET[number])
            else:  # a number in groups, which for an array or a blob is its length
                shift = width - 1
                while number >> shift:
                    number ^= ((bits >> used & (1 << width) - 1) ^ 1) << shift
                    used, shift = used + width, shift + width - 1
                if encoding == _VARIABLE:
                    numbers.append(number)
                    continue
                self.position = start * 8 + used
                if encoding == _BLOB:
                    self._read_blob(number)
                else:
                    numbers += self._array(*abbreviation[-1], number, numbers[0] not in skipped)
                return numbers[0], numbers[1:]
        self.position = start * 8 + used
        return numbers[0], numbers[1:]

    def _known_abbreviation(self) -> Abbreviation:
        """Every module defines much the same twenty: in a small one, a fifth of the work."""
        bits, start = self._peek(_USUAL_DEFINITION), self.position
        if known := _definitions.get(bits & _OPENING):
            length, spelling, abbreviation = known
            if bits & (1 << length) - 1 == spelling:
                self.position += length
                return abbreviation
        abbreviation = self._abbreviation()
        if (length := self.position - start) <= _USUAL_DEFINITION:
            _definitions[bits & _OPENING] = length, bits & (1 << length) - 1, abbreviation
        return abbreviation

    def _abbreviation(self) -> Abbreviation:
        count = self.variable(5)
        self._require(count * 4)
        fields = []
        for _ in range(count):
            if self.fixed(1):
                fields.append((_LITERAL, self.variable(8)))
            elif (encoding := self.fixed(3)) in (_FIXED, _VARIABLE):
                width = self.variable(5)
                if width > _WIDEST_FIELD or (encoding, width) == (_VARIABLE, 1):
                    raise Unreadable("a field has no sound width")
                fields.append((encoding if width else _FIXED, width))
            elif encoding in (_ARRAY, _CHAR6, _BLOB):
                fields.append((encoding, 6))
            else:
                raise Unreadable("a field has an unknown encoding")
        return tuple(fields)

    def rows(self, code: int, lengths: tuple[int, ...]) -> list[list[int]]:
        """The next records, while they are unabbreviated, of this code and `sum(lengths)` long.

        This takes half the time of `records`, where parts of these `lengths` often come again.
        """
        rows: list[list[int]] = []
        if self._width != 3 or max(code, sum(lengths)) >= 32:
            return rows
        pattern, numbers_of = _row_pattern(code, lengths), _parts.__getitem__
        while True:
            ahead = min(_WINDOW_BITS, max(0, self.end - self.position)) // 3
            digits = f"{self._peek(3 * ahead) & (1 << 3 * ahead) - 1:0{ahead}o}"[::-1]
            used = 0
            for found in pattern.finditer(digits):
                if not found.lastindex:
                    break
                rows.append(sum(map(numbers_of, found.groups()), []))  # noqa: RUF017
                used = found.end()
            if not used:
                return rows
            self.position += 3 * used

    def records(self, skipped: Collection[int] = ()) -> Iterator[Record]:
        """From `position` on. Records with the `skipped` codes may come without their numbers."""
        data, width, mask = self.data, self._width, (1 << self._width) - 1
        while (position := self.position) < self.end:
            bits = int.from_bytes(data[position >> 3 : (position >> 3) + 8], "little")
            bits >>= position & 7
            self.position = position + width
            entry = bits & mask
            if entry == _UNABBREVIATED:
                code, count = bits >> width & 63, bits >> width + 6 & 63
                if code < 32 and count < 32:
                    self.position += 12
                else:
                    code, count = self.variable(6), self.variable(6)
                yield code, self.variables(count, code not in skipped) if count else ()
            elif entry >= _FIRST_ABBREVIATION:
                yield self._abbreviated(self._abbreviations[entry - _FIRST_ABBREVIATION], skipped)
            elif entry == _ENTER_BLOCK:
                self.nested = Block(data, self.position, self.shared)
                self.position = self.nested.end
                yield NESTED, ()
            elif entry == _DEFINE_ABBREVIATION:
                self._abbreviations.append(self._known_abbreviation())
            else:
                return
        raise Unreadable("a block has no end")

    def shared_abbreviations(self) -> dict[int, list[Abbreviation]]:
        """What this block, of the kind `BLOCK_INFO`, defines for the other kinds."""
        shared: dict[int, list[Abbreviation]] = {}
        for code, numbers in self.records():
            if code == _SET_BLOCK_KIND:
                self._abbreviations = shared.setdefault(numbers[0], [])
        return shared
