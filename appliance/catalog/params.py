"""A row's `params`: values that come from the environment, and the form in which a result stores them."""

import hashlib
import json
import os
import re
from typing import Any

from appliance.errors import UsageError
from appliance.masking import LONG_CHARACTERS, MASK, is_secret, masked_data, remember
from appliance.words import encodable

REFERENCE_START = "${env:"
REFERENCE = re.compile(r"\$\{env:([A-Za-z_][A-Za-z0-9_]*)\}")
NUMBER_OR_SWITCH = re.compile(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?|true|false")
MASKED_HASH = "masked_hash"  # a key of a definition


def variables_in(data: object) -> list[str]:
    """The names of the variables that the data refers to, at any depth."""
    return list(dict.fromkeys(REFERENCE.findall(repr(data))))


def filled_in(value: Any, place: str, *, numbers_only: bool = False) -> Any:
    """The value with each `${env:NAME}` replaced. `place` names it, as in `mine.params.token`."""
    if isinstance(value, dict):
        return {k: filled_in(item, f"{place}.{k}", numbers_only=numbers_only) for k, item in value.items()}
    if isinstance(value, list):
        return [filled_in(item, place, numbers_only=numbers_only) for item in value]
    if not isinstance(value, str) or REFERENCE_START not in value:
        return value
    if REFERENCE_START in REFERENCE.sub("", value):
        raise UsageError(f"{place}: write a variable as ${{env:NAME}}, with letters, digits and '_' in NAME.")
    text = REFERENCE.sub(lambda match: _value_of(match[1], place), value)
    if (whole := REFERENCE.fullmatch(value)) and NUMBER_OR_SWITCH.fullmatch(text):
        number, key = json.loads(text), place.rpartition(".")[2]
        if not is_secret(key, number) and not is_secret(whole[1], number):
            return number
    return value if numbers_only else text


def _value_of(name: str, place: str) -> str:
    if not (value := os.environ.get(name)):
        raise UsageError(
            f"{place} needs the variable {name}, which is not set or is empty. "
            f"Export it. With `docker run`, also add `-e {name}`."
        )
    if value != encodable(value):
        raise UsageError(f"{place} needs the variable {name}, which is not UTF-8 text.")
    return value


def remember_secrets(params: dict[str, Any], written: dict[str, Any] | None) -> None:
    """Have this process mask, in any text, what `masked_definition` keeps out of a result."""
    masked_data(params)
    for name in variables_in(written):
        value = os.environ.get(name, "")
        if len(value) >= LONG_CHARACTERS or is_secret(name, value):
            remember(value)


def masked_definition(definition: dict[str, Any], written: dict[str, Any] | None = None) -> dict[str, Any]:
    """The definition without secrets. `written` takes the place of params that came from the environment.

    Rows may compare although their batches, and so their fingerprints, differ. A hash then tells whether the
    masked values are equal. A user's own file never compares that way, and gets none.
    """
    masked: dict[str, Any] = masked_data(definition if written is None else definition | {"params": written})
    if masked == definition or str(definition.get("workload")).endswith(".py"):
        return masked
    rest = {key: value for key, value in definition.items() if key != "batch_size"}
    return {MASKED_HASH: hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()[:16]} | masked


def is_masked(definition: dict[str, Any]) -> bool:
    text = json.dumps(definition)
    return MASK in text or REFERENCE_START in text
