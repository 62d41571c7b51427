"""What all the sections of a spec are made of."""

import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from appliance.catalog.model import YamlSection
from appliance.errors import nearest
from appliance.groups import unique
from appliance.hostlist import expand_hosts

QUOTES = "“”‘’„"  # a word processor's, which YAML takes for part of the value


def typed(read: Callable[[str], object]) -> BeforeValidator:
    """A validator that reads a file's text with `read`. A program's values pass as they are."""
    return BeforeValidator(lambda value: read(value.strip(QUOTES)) if isinstance(value, str) else value)


def _listed(split: Callable[[str], list[str]]) -> BeforeValidator:
    """A validator for names, which may be one text, or a list of texts, that `split` takes apart."""

    def read(value: object) -> object:
        texts: list[Any] = value if isinstance(value, list) else [value]
        if not all(isinstance(text, str) for text in texts):
            return value
        return unique(name for text in texts for name in split(text.strip(QUOTES)))

    return BeforeValidator(read, json_schema_input_type=str | list[str])


Text = Annotated[str, Field(min_length=1, max_length=200), typed(str)]
Hosts = Annotated[list[Text], Field(min_length=1), _listed(expand_hosts)]
Words = Annotated[list[Text], Field(min_length=1), _listed(re.compile(r"[^\s,;]+").findall)]


class Terms(YamlSection):
    model_config = ConfigDict(strict=True)

    @model_validator(mode="before")
    @classmethod
    def _nothing_is_lost(cls, data: Any) -> Any:
        """Refuses a misspelt key, or one with no value, as its limit would silently go unchecked."""
        for key, value in data.items() if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                hint = nearest(str(key), cls.model_fields) or f" The keys are {', '.join(cls.model_fields)}."
                raise ValueError(f"unknown key {key!r}.{hint}".rstrip("."))
            if value is None:
                raise ValueError(f"{key} has no value: give one, or remove the key")
        return data
