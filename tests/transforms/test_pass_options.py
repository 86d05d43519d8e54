from __future__ import annotations

import enum
import re
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

import pytest

import irlink
from irlink.transforms import Pass

if TYPE_CHECKING:
    from decimal import Decimal


class Mode(enum.Enum):
    READ_ONLY = 1
    ALL = 2


@dataclass(frozen=True)
class Every(Pass):
    name: ClassVar[str] = "every"
    count: int
    rate: float = 1
    loads: bool = True
    stores: bool | None = None
    label: str | None = None
    limit: int | None = 5
    mode: Mode = Mode.ALL
    width: Literal[32, 64, "auto"] = "auto"
    sizes: tuple[int, ...] = ()
    window: tuple[int, float] = (0, 0.0)
    names: list[str] = field(default_factory=list)
    log_file: Path | None = None
    match: re.Pattern[str] | None = None
    share: Fraction = Fraction(1)
    unresolved: Decimal | None = None


@pytest.mark.parametrize(
    ("parameters", "name", "wanted"),
    [
        ("count=-3", "count", -3),
        ("count=0x10", "count", 16),
        ("count=010", "count", 10),
        ("rate=1e-3", "rate", 0.001),
        ("rate=2", "rate", 2.0),
        ("no-loads", "loads", False),
        ("loads=false", "loads", False),
        ("no-loads;loads", "loads", True),
        ("stores", "stores", True),
        ("label=none", "label", "none"),
        ("label=a=b", "label", "a=b"),
        ("limit=7", "limit", 7),
        ("limit=none", "limit", None),
        ("mode=read-only", "mode", Mode.READ_ONLY),
        ("mode=READ_ONLY", "mode", Mode.READ_ONLY),
        ("width=64", "width", 64),
        ("sizes=1;sizes=-2", "sizes", (1, -2)),
        ("window=1;window=0.5", "window", (1, 0.5)),
        ("names=1", "names", ["1"]),
        ("log-file=a/b.txt", "log_file", Path("a/b.txt")),
        ("match=^f.*", "match", re.compile("^f.*")),
        ("share=1/3", "share", Fraction(1, 3)),
    ],
)
def test_an_option_gets_the_type_of_its_field(parameters, name, wanted):
    value = getattr(Every.configured(["count=1", *parameters.split(";")]), name)
    assert (value, type(value)) == (wanted, type(wanted))


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ("rate=2", "needs the option 'count'"),
        ("count=1.5", "'count' of the pass 'every' must be a whole number, not '1.5'"),
        ("count", "needs a value"),
        ("count=1;no-rate", "needs a value"),
        ("count=1;rate=fast", "must be a number"),
        ("count=1;loads=no", "must be 'true' or 'false'"),
        ("count=1;mode=some", "must be 'read-only' or 'all'"),
        ("count=1;width=16", "must be '32' or '64' or 'auto'"),
        ("count=1;sizes=a", "must be a whole number"),
        ("count=1;window=1", "must be given 2 times"),
        ("count=1;match=(", "must be a regular expression"),
        ("count=1;share=1/0", "must be a Fraction"),
    ],
)
def test_a_bad_option_is_refused(parameters, words):
    with pytest.raises(irlink.Error, match=words):
        Every.configured(parameters.split(";"))


def test_usage_shows_how_each_option_is_set():
    assert Every.usage().startswith("every<count=...;rate=...;no-loads;stores;label=...;")
    assert ";mode=read-only|all;width=32|64|auto;" in Every.usage()
