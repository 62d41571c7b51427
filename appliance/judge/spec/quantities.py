"""Reads a limit as people type it, such as `3.2 TB/s`, `80 GB` or `0750`. Errors are ValueErrors."""

import re
from decimal import Decimal
from typing import NamedTuple

from appliance.decimals import refuse_ambiguous

QUANTITY = re.compile(
    r"(?P<before>[a-z]*) ?(?P<number>\+?(?:\d[\d_]{0,30}\.?\d{0,30}|\.\d{1,30})(?:e[-+]?\d{1,3})?)"
    r" ?(?P<unit>[^\d,. ].*|)",
    re.IGNORECASE | re.ASCII,
)
THOUSANDS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4, "p": 5}
PER_SECOND = re.compile(r"(/sec|/second| per sec| per second)$")


def _scaled(base: str, endings: tuple[str, ...], step: int = 1000) -> dict[str, Decimal]:
    """Each prefix with each ending, in units of the prefix `base`."""
    return {
        prefix + ending: Decimal(step) ** power / Decimal(1000) ** THOUSANDS[base]
        for prefix, power in THOUSANDS.items()
        for ending in endings
    }


_BITS = _scaled("g", ("bit/s", "bits/s", "bit"))
# By a key's or a row's unit: what each unit that may be typed is worth in it.
FACTORS: dict[str, dict[str, Decimal]] = {
    "GB/s": _scaled("g", ("b/s", "bps"))
    | _scaled("g", ("ib/s",), 1024)
    | {unit: f / 8 for unit, f in _BITS.items()},
    "Gbit/s": _BITS | _scaled("g", ("b/s", "bps", "b", "be")) | {"g": Decimal(1)},
    "TFLOP/s": _scaled("t", ("flop/s", "flops", "flops/s", "flop", "f")),
    # Memory is sold in powers of 1024, whatever its label says.
    "GiB": {p + ending: Decimal(1024) ** (THOUSANDS[p] - 3) for p in "mgt" for ending in ("", "b", "ib")},
    "GB": _scaled("g", ("b",)) | _scaled("g", ("ib",), 1024) | {"g": Decimal(1), "t": Decimal(1000)},
    "ms": {"ms": Decimal(1), "s": Decimal(1000), **dict.fromkeys(("us", "µs", "μs"), Decimal("0.001"))},
    "s": {
        name: Decimal(seconds)
        for seconds, names in {
            1: "s sec seconds",
            60: "min minute minutes",
            3600: "h hr hour hours",
            86_400: "d day days",
        }.items()
        for name in names.split()
    },
    "W": {"w": Decimal(1), "watts": Decimal(1), "kw": Decimal(1000)},
    "°C": dict.fromkeys(("°c", "c", "°", "℃"), Decimal(1)),
    "%": dict.fromkeys(("%", "percent"), Decimal(1)),
}


class TypedAmount(NamedTuple):
    number: Decimal
    unit: str  # empty if none was typed


def quantity(text: str, before: str = "") -> TypedAmount:
    """The number and unit in a text. `before` is a word that may come first, such as the Gen of Gen5."""
    if digits := re.search(r"[\d.,]*\d", text):
        refuse_ambiguous(digits[0])
    found = QUANTITY.fullmatch(" ".join(text.split()))
    if not found or found["before"].lower() not in ("", before):
        hint = ", with no comma" if "," in text else ""
        raise ValueError(f"give a number such as 1234.5{hint}")
    return TypedAmount(Decimal(found["number"].replace("_", "")), found["unit"])


def whole_number(text: str, before: str = "") -> int:
    number, unit = quantity(text, before)
    if unit.lower() not in ("", "x") or number != number.to_integral_value():
        raise ValueError("give a whole number")
    return int(number)


def in_unit(typed: TypedAmount, unit: str) -> float:
    """A typed quantity in `unit`. A number with no unit is in it already."""
    word = PER_SECOND.sub("/s", typed.unit.lower())
    counted = {
        prefix + gap + rest: Decimal(1000) ** THOUSANDS[prefix]
        for prefix in "km"
        for gap, rest in (("", ""), (" ", unit.lower()))
    }
    factors = {"": Decimal(1), unit.lower(): Decimal(1)} | FACTORS.get(unit, counted)
    # Gb/s is bits and GB/s is bytes. All in lower case, it is taken for whichever is wanted.
    if unit == "GB/s" and re.fullmatch(r"[KMGTP]b(/s|ps)", PER_SECOND.sub("/s", typed.unit)):
        word = f"{word[0]}bit/s"
    if word not in factors or (unit == "Gbit/s" and re.fullmatch(r"[MGT]B(/s|ps)", typed.unit)):
        raise ValueError(f"its unit is {unit}, and {typed.unit!r} cannot be turned into that")
    return float(typed.number * factors[word])


def ratio(text: str) -> float:
    """The larger side over the smaller, since vendors write both 2:1 and 1:2. One number is that ratio."""
    sides = [quantity(side) for side in re.split(r":| to ", text, maxsplit=1)]
    if any(side.unit.lower() not in ("", "x") or not side.number for side in sides):
        raise ValueError("give a ratio such as 2 or 2:1")
    numbers = [side.number for side in sides]
    return float(max(numbers) / min(numbers) if len(numbers) == 2 else numbers[0])


def truth(text: str) -> bool:
    if text.lower() not in ("true", "yes", "on", "enabled", "false", "no", "off", "disabled"):
        raise ValueError("give true or false")
    return text.lower() in ("true", "yes", "on", "enabled")
