"""Finds secrets in data and in text, and puts `***` in their place.

A secret is known by the name that it stands under, or by its form, such as a password in a URL. This process
remembers each one that it has found in data, and then also masks it in any text, such as a traceback.
"""

import json
import os
import re
from functools import cache, lru_cache
from typing import Any
from urllib.parse import quote, unquote

MASK = "***"
REFERENCE = re.compile(r"\$\{env:([A-Za-z_][A-Za-z0-9_]*)\}")  # in a config, in place of a variable's value
MIN_CHARACTERS = 4  # a shorter secret cannot be told from other text
LONG_CHARACTERS = 8  # a shorter one is masked only as a whole word

# These match a name whose words are in lower case and joined by `_`.
SECRET_NAME = re.compile(
    r"(token|secret|passw(or)?d|passphrase|credential|apikey|cookie)s?\d*(_|$)"
    r"|(^|_)(keys?|pass|pwd?|auth|authorization|bearer|jwt|pat|signature|webhook)\d*(_|$)"
)
ABOUT_A_SECRET = re.compile(r"_(file|path|dir|env|name|type|dtype|mode|format)$")
SECRET_EVEN_AS_NUMBER = re.compile(
    r"(passw(or)?d|passphrase|pwd|secret|(api|access|auth|secret|private)_?(key|token))$|^token$"
)
QUANTITY = re.compile(r"[-+]?\d[\d.,:-]{0,11}([kKMB%]|[mu]?s)?")  # 64, 4k, 12.5ms, 128-256
FLAG = re.compile(r"--[\w-]+")

_NAME = r"(?i:token|secret|passw(?:or)?d|passphrase|credential|(?:api|access|secret|private|account)[_-]?key)"
_VALUE = r"""[^\s"'&,;=][^\s"'&,;]*"""
# The one group of each is the secret.
FORMS = [
    re.compile(pattern)
    for pattern in (
        r"""://[^\s/:\[{]{0,256}:(?!\d{1,5}[/?,"')])([^\s/]{1,4096}|[^\s@]{1,256})@""",  # not after a port
        r"https?://([^\s/:@]{1,4096})@",
        rf"[?&;][\w-]{{0,32}}(?i:sig|signature|key|auth|pass|pwd)=({_VALUE})",
        rf"""{_NAME}["']? ?[=:] ?["']([^"'\n]+)["']""",
        rf"{_NAME}[=:](?!:)({_VALUE})",
        rf"{_NAME} ?[=:] (?=\S{{8}})(?=\S{{0,64}}\d)({_VALUE})",  # "token: unknown key" is a sentence
        rf"--[\w-]{{0,32}}{_NAME} (?!-)({_VALUE})",
        r"(?:Bearer|(?i:authorization)\W{1,4}(?:Basic|[Tt]oken)) ([\w.~+/=-]{8,})",
        r"\b((?:hf|gh[pousr]|github_pat)_[A-Za-z0-9]{20}\w+|(?:sk|glpat)-[\w-]{20,}|AKIA[A-Z0-9]{16})",
        r"\b(eyJ[\w-]{8,4096}\.[\w-]{8,}\.[\w-]+)",  # a JSON web token
        r"PRIVATE KEY-----\s*([\w\s+/=]{32,}[\w+/=])",
    )
]

_remembered: set[str] = set()


def is_secret(name: str, value: object) -> bool:
    """Whether a plain value is a secret, going by its name. The 64 of `max_tokens` is not."""
    if value is None or value == "" or isinstance(value, bool):
        return False
    return _is_password_name(name) if _is_number(value) else is_secret_name(name)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) or bool(QUANTITY.fullmatch(str(value)))


def is_secret_name(name: str) -> bool:
    return bool(SECRET_NAME.search(_words(name))) and not ABOUT_A_SECRET.search(_words(name))


def _is_password_name(name: str) -> bool:
    return bool(SECRET_EVEN_AS_NUMBER.search(_words(name)))


def _words(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z0-9])(?=[A-Z])", "_", name).strip("_").lower()


def masked_data(value: Any, *names: str) -> Any:
    """JSON data without its secrets. `names` are those that it stands under.

    The result depends on the arguments alone, so equal data is masked alike in every process.
    """
    if isinstance(value, dict):
        return {key: masked_data(item, *names, str(key)) for key, item in value.items()}
    if isinstance(value, list):  # it may be a command's arguments, where a flag names the next word
        flags = [[item] if isinstance(item, str) and FLAG.fullmatch(item) else [] for item in value]
        return [masked_data(item, *names, *flag) for item, flag in zip(value, [[], *flags], strict=False)]
    if not isinstance(value, str | int | float):
        return value
    masked, found = _masked_plain_value(value, names)
    for secret in found:
        remember(secret)
    return masked


@lru_cache(maxsize=16384, typed=True)  # a fleet's results repeat the same few values in every row
def _masked_plain_value(value: str | float, names: tuple[str, ...]) -> tuple[object, tuple[str, ...]]:
    """The masked value, and the secrets that were in it."""
    if isinstance(value, str) and REFERENCE.fullmatch(value):
        return value, ()
    masked, found = _masked_forms(value) if isinstance(value, str) else (value, ())
    deciding = names[-1:] if _is_number(value) else names  # a number goes by its own name alone
    if any(is_secret(name, value) for name in deciding):
        return MASK, (*found, str(value))
    return masked, found


def masked_text(text: str) -> str:
    """The text without the secrets that this process remembers, or that are known by their form."""
    if _remembered:
        text = _remembered_pattern().sub(MASK, text)
    return _masked_forms(text)[0]


def _masked_forms(text: str) -> tuple[str, tuple[str, ...]]:
    """The masked text, and the secrets that were in it."""
    found = []

    def mask(match: re.Match[str]) -> str:
        before, after = text[match.start() : match.start(1)], text[match.end(1) : match.end()]
        if QUANTITY.fullmatch(match[1].rstrip(")]}.")) and re.match("(?i)(--.*)?token", before):
            return match[0]  # "time per token: 12ms"
        found.append(match[1])
        return before + MASK + after

    for form in FORMS:
        text = form.sub(mask, text)
    return text, tuple(found)


def remember(secret: str) -> None:
    """From now on, mask this in text. That covers each of its lines, and its spelling in a URL or quotes."""
    spellings = {secret, unquote(secret), quote(os.fsencode(secret), safe="")}
    spellings |= {repr(secret)[1:-1], json.dumps(secret)[1:-1]}
    spellings |= {line.strip() for line in secret.splitlines() if len(line.strip()) >= LONG_CHARACTERS}
    if len(secret) >= MIN_CHARACTERS and not REFERENCE.search(secret) and not spellings <= _remembered:
        _remembered.update(spellings)
        _remembered_pattern.cache_clear()


def remember_environment() -> None:
    """Remember the secrets in this process's variables. A path, or a switch such as `AUTH=none`, is none."""
    for name, value in os.environ.items():
        if (len(value) >= LONG_CHARACTERS or _is_password_name(name)) and not os.path.lexists(value):
            masked_data(value, name)


@cache
def _remembered_pattern() -> re.Pattern[str]:
    longest_first = sorted(_remembered, key=len, reverse=True)
    return re.compile(
        "|".join(
            re.escape(one) if len(one) >= LONG_CHARACTERS else rf"(?<![^\W_]){re.escape(one)}(?![^\W_])"
            for one in longest_first
        )
    )
