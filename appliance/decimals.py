"""Numbers that can be read in two ways, since a point or a comma marks decimals here and thousands there."""

import re
import unicodedata
from decimal import Decimal

POINT_OR_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}")
DECIMAL_COMMA = re.compile(r"([0-9]{1,15}|[0-9]{1,3}(\.[0-9]{3}){1,5}),[0-9]{1,15}")
THOUSANDS_COMMAS = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{2,3}){0,5},[0-9]{3}(\.[0-9]{1,15})?")


def unambiguous(number: float | Decimal) -> str:
    """The number, written so that it has one reading. 1.125 becomes 1.1250."""
    text = f"{Decimal(str(number)).normalize():f}"
    return f"{text}0" if POINT_OR_THOUSANDS.fullmatch(text) else text


def readings(text: str) -> list[str]:
    """What a number with a comma, or one such as 3.600, may stand for. Empty for any other text."""
    meant, text = [], unicodedata.normalize("NFKC", text)  # full-width digits too
    if POINT_OR_THOUSANDS.fullmatch(text):
        meant += [text, text.replace(".", "")]
    if DECIMAL_COMMA.fullmatch(text):
        meant.append(text.replace(".", "").replace(",", "."))
    if THOUSANDS_COMMAS.fullmatch(text):
        meant.append(text.replace(",", ""))
    return [unambiguous(Decimal(one)) for one in meant]


def refuse_ambiguous(text: str) -> None:
    """Raises a ValueError that gives the readings, if `text` is a number with a doubtful point or comma."""
    match readings(text):
        case [first, second]:
            comma = ", with no comma" if "," in text else ""
            raise ValueError(f"{text} can mean {first} or {second}. Write one of those{comma}")
        case [only]:
            raise ValueError(f"write {text} with no comma, as {only} if that is what it means")
