"""Reads a YAML file as plain data, or says what is wrong with it."""

import contextlib
import json
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from appliance.decimals import refuse_ambiguous
from appliance.errors import UsageError

# Each is far above real use: the built-in catalog has a few thousand values, nested six deep.
MAX_BYTES = 1024 * 1024
MAX_VALUES = 100_000  # counted with aliases expanded
MAX_CHARACTERS = 16 * MAX_BYTES  # likewise
MAX_DEPTH = 32

KeyPath = tuple[str | int, ...]


class _Loader(yaml.CSafeLoader):
    """Whole numbers are decimal. YAML 1.1 would read 0750 as octal, and 1:30 in base 60."""

    def construct_whole(self, node: yaml.ScalarNode) -> int | str:
        text = node.value.replace("_", "")
        if not re.match(r"[-+]?[0-9]", text):
            raise ValueError(f"line {node.start_mark.line + 1}: !!int needs a whole number")
        return text if ":" in text else int(text, 10 if text.lstrip("+-").isdecimal() else 0)


class _TextLoader(_Loader):
    """Leaves every value as it was typed, so that 580.10 keeps its zero."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_whole)


def read_yaml(path: Path, *, trusted: bool = False, as_text: bool = False) -> Any:
    """The file as plain data. Only bench's own files are `trusted`."""
    text = path.read_text(encoding="utf-8") if trusted else _read_text(path)
    return parse_yaml(text, path, trusted=trusted, as_text=as_text)


def parse_yaml(text: str, path: Path, *, trusted: bool = False, as_text: bool = False) -> Any:
    """Unless it is `trusted`, the text is measured first, since libyaml crashes on very deep nesting."""
    try:
        if not trusted:
            _measure(text)
        loader = (_TextLoader if as_text else _Loader)(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _check(root, check_points=not (trusted or as_text))
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml's own limit, which it meets while looking ahead
            raise UsageError(f"{path}: nested more than {MAX_DEPTH} deep.") from None
        place = error.problem_mark.line if error.problem_mark else 0
        has_tab = re.match(r" *\t", "".join(text.splitlines()[place : place + 1]))
        hint = " Indent with spaces, not tabs." if has_tab else ""
        problem = re.sub(r" '![^!].*", ", so put a value that starts with ! in quotes", str(error.problem))
        raise UsageError(f"{path}, line {place + 1}: not valid YAML: {problem}.{hint}") from None
    except yaml.YAMLError as error:
        raise UsageError(
            f"{path} is not plain text, or is cut short: {str(error).splitlines()[0]}."
        ) from None
    except ValueError as error:
        raise UsageError(f"{path}: {error}.") from None
    except (LookupError, AttributeError, TypeError):  # PyYAML does not check a value against its own tag
        raise UsageError(f"{path}: not valid YAML: a value does not fit its tag, such as !!int.") from None


def _read_text(path: Path) -> str:
    """The file's text, without what pasting from a page or a chat adds: no-break spaces, and a fence."""
    from bs4.dammit import UnicodeDammit

    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is larger than {MAX_BYTES // 1024} KiB.")
    text = UnicodeDammit(data, [json.detect_encoding(data), "windows-1252"]).unicode_markup or ""
    return re.sub(r"(?m)^```\w*(?=\r?$)", "", text.replace("\N{NO-BREAK SPACE}", " "))


def _measure(text: str) -> None:
    """Refuse a file beyond the limits before it is built. Other errors are reported then."""
    depth = values = 0
    with contextlib.suppress(yaml.YAMLError):
        for event in yaml.parse(text, yaml.CSafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            values += isinstance(event, yaml.NodeEvent)
            if depth > MAX_DEPTH + 1:
                raise ValueError(f"nested more than {MAX_DEPTH} deep")
            if values > MAX_VALUES:
                raise ValueError(f"more than {MAX_VALUES:,} values")


def _check(root: yaml.Node, *, check_points: bool) -> None:
    """Refuse runaway aliases, ambiguous numbers, and a repeated key, of which YAML keeps the last."""
    pending: list[tuple[yaml.Node, KeyPath]] = [(root, ())]
    characters = 0
    for _ in range(MAX_VALUES + 1):
        if not pending:
            return
        node, keys = pending.pop()
        if len(keys) > MAX_DEPTH:
            raise ValueError(f"nested more than {MAX_DEPTH} deep")
        if isinstance(node, yaml.ScalarNode):
            characters += len(node.value)
            # A program writes 1.125 for a decimal, and never 3.600.
            if check_points and node.tag.endswith(":float") and node.value.endswith("0"):
                _refuse_ambiguous(node.value, keys)
        elif isinstance(node, yaml.SequenceNode):
            pending += [(item, (*keys, place)) for place, item in enumerate(node.value)]
        elif isinstance(node, yaml.MappingNode):
            _refuse_split_numbers(node, keys)
            seen = set()
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise ValueError(f"line {key.start_mark.line + 1}: a key must be plain text")
                if key.value in seen:
                    raise ValueError(f"line {key.start_mark.line + 1}: the key {key.value!r} is repeated")
                seen.add(key.value)
                characters += len(key.value)
                pending.append((value, (*keys, key.value)))
        if characters > MAX_CHARACTERS:
            raise ValueError(f"more than {MAX_CHARACTERS >> 20} MiB of text once aliases are expanded")
    raise ValueError(f"more than {MAX_VALUES:,} values once aliases are expanded")


def _refuse_split_numbers(mapping: yaml.MappingNode, keys: KeyPath) -> None:
    """Between braces, YAML reads `{a: 2,500}` as `a: 2` and a key 500 with no value."""
    for (key, value), (next_key, next_value) in pairwise(mapping.value):
        touches = value.end_mark.index + 1 == next_key.start_mark.index
        if mapping.flow_style and touches and next_value.value == "" and isinstance(value.value, str):
            _refuse_ambiguous(f"{value.value},{str(next_key.value).partition(' ')[0]}", (*keys, key.value))


def _refuse_ambiguous(text: str, keys: KeyPath) -> None:
    try:
        refuse_ambiguous(text)
    except ValueError as error:
        raise ValueError(f"{'.'.join(map(str, keys)):.200}: {error}") from None
