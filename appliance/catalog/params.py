"""A row's `params`: values that come from the environment, and the form in which a result stores them.

Text from the environment may be secret, so a benchmark keeps the reference `${env:NAME}`. Only the workload
and the fingerprint get the text.
"""

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Callable
from typing import Any

from appliance.errors import UsageError
from appliance.masking import LONG_CHARACTERS, MASK, REFERENCE, is_secret, masked_data, remember
from appliance.words import encodable

REFERENCE_START = "${env:"
NUMBER_OR_SWITCH = re.compile(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?|true|false")
MASKED_HASH = "masked_hash"  # a key of a definition


def variables_in(data: object) -> list[str]:
    """The names of the variables that the data refers to, at any depth."""
    return list(dict.fromkeys(REFERENCE.findall(repr(data))))


def with_numbers(params: dict[str, Any]) -> dict[str, Any]:
    """The params, with each reference to a number or a switch replaced by it, unless it is a password."""

    def replace(key: str, text: str) -> Any:
        match = REFERENCE.fullmatch(text)
        if not match or not NUMBER_OR_SWITCH.fullmatch(os.environ.get(match[1], "")):
            return text
        number = json.loads(os.environ[match[1]])
        return text if is_secret(key, number) or is_secret(match[1], number) else number

    return {key: _changed(value, key, replace) for key, value in params.items()}


def filled_in(params: dict[str, Any]) -> dict[str, Any]:
    """The params, with each reference replaced by its variable's text."""

    def replace(key: str, text: str) -> str:
        if REFERENCE_START in REFERENCE.sub("", text):
            raise UsageError(f"params.{key} must name its variable as in ${{env:MY_NAME}}")
        return REFERENCE.sub(lambda match: _value_of(match[1], key), text)

    return {key: _changed(value, key, replace) for key, value in params.items()}


def _changed(value: Any, key: str, change: Callable[[str, str], Any]) -> Any:
    """The value, with `change` applied to each text in it and that text's dotted key."""
    if isinstance(value, dict):
        return {inner: _changed(item, f"{key}.{inner}", change) for inner, item in value.items()}
    if isinstance(value, list):
        return [_changed(item, key, change) for item in value]
    return change(key, value) if isinstance(value, str) else value


def _value_of(name: str, key: str) -> str:
    if not (value := os.environ.get(name)):
        raise UsageError(
            f"params.{key} needs the variable {name}, which is not set or is empty. "
            f"Export it, and with `docker run` add `-e {name}`"
        )
    if value != encodable(value):
        raise UsageError(f"params.{key} needs the variable {name}, which is not UTF-8 text")
    return value


def remember_secrets(params: dict[str, Any]) -> None:
    """Have this process mask, in any text, what a result does not store of these params."""
    masked_data(params)
    for name in variables_in(params):
        value = os.environ.get(name, "")
        masked_data(value, name)
        if len(value) >= LONG_CHARACTERS:
            remember(value)
    with contextlib.suppress(UsageError):  # which loading the workload reports
        masked_data(filled_in(params))


def masked_definition(definition: dict[str, Any]) -> dict[str, Any]:
    """The definition without secrets.

    Rows may compare although their batches, and so their fingerprints, differ. A hash then tells whether the
    masked values are equal. A user's own file never compares that way, and gets none.
    """
    masked: dict[str, Any] = masked_data(definition)
    if masked == definition or str(definition.get("workload")).endswith(".py"):
        return masked
    rest = {key: value for key, value in definition.items() if key != "batch_size"}
    return {MASKED_HASH: hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()[:16]} | masked


def is_masked(definition: dict[str, Any]) -> bool:
    """Whether the definition leaves out a value that its fingerprint covers."""
    return MASK in json.dumps(definition) or bool(variables_in(definition))
