"""Numbers and other people's text, as every format writes them. It needs no library, so it loads fast."""

import math
import unicodedata
from collections.abc import Iterable

from appliance.groups import gathered, unique

NONE = "-"


def visible(value: object) -> str:
    """One line, with control characters spelled out, so that none can drive a terminal or break XML."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(ascii(one)[1:-1] if _is_unsafe(one) else one for one in text)


def _is_unsafe(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cf", "Cs", "Zl", "Zp") or character in "\ufffe\uffff"


def number(value: float | None) -> str:
    """Two decimals, or as many as give three significant digits."""
    if value is None:
        return NONE
    if value and not 1e-6 <= abs(value) < 1e10:
        return f"{value:.2e}"
    decimals = max(2, 2 - math.floor(math.log10(abs(value)))) if value else 2
    return f"{value:.{decimals if abs(value) < 1e7 else 0}f}"


def is_even(ratio: float) -> bool:
    """Whether `relative` calls it the same."""
    return round(100 * abs(ratio - 1), 1) == 0


def relative(ratio: float) -> str:
    """A ratio of speeds as people say it, such as "34% faster" or "2.5 times as fast"."""
    if ratio >= 2:
        return f"{ratio:.3g} times as fast" if ratio >= 1000 else f"{ratio:.1f} times as fast"
    change_pct = 100 * abs(ratio - 1)
    amount = f"{change_pct:.0f}" if 2.5 <= change_pct < 99 else f"{min(change_pct, 99.9):.1f}"
    return "the same" if is_even(ratio) else f"{amount}% {'faster' if ratio > 1 else 'slower'}"


def gib(mib: float | None) -> str | None:
    return None if mib is None else f"{mib / 1024:.1f} GiB"


def joined(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)


def span(*ends: object) -> str:
    """Such as "3 to 7", or "3" if the ends are the same."""
    return " to ".join(unique(map(str, ends)))


def lines_by_text(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """From names with their texts, a line for each text, with the names that share it."""
    names = gathered((text, name) for name, text in pairs)
    return [f"{', '.join(own)}: {text}" for text, own in names.items()]
