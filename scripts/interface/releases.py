"""Writes this version's rows into benchmarks/releases.json. Other versions' stay as they are."""

import json

from appliance.catalog.load import Catalog, load_catalog
from appliance.catalog.releases import FILE, Release, releases
from appliance.version import __version__
from scripts.kinds import Json


def recorded_with(catalog: Catalog, version: str = __version__) -> Json:
    """A row that has changed keeps the fingerprints that this version has had."""
    known = {name: release.model_dump() for name, release in releases().items()}
    now, before = Release.of(catalog).model_dump(), known.get(version, {"rows": {}})["rows"]
    for name, row in now["rows"].items():
        for size in ("full", "tiny"):
            row[size] = list(dict.fromkeys([*before.get(name, row)[size], *row[size]]))
    return known | {version: now}


def write(known: Json) -> None:
    """One line for each row."""
    blocks = []
    for version, release in known.items():
        rows = ",\n".join(f'  "{name}": {json.dumps(row)}' for name, row in release["rows"].items())
        blocks.append(f'"{version}": {{"qualify": {json.dumps(release["qualify"])}, "rows": {{\n{rows}\n}}}}')
    FILE.write_text("{\n" + ",\n".join(blocks) + "\n}\n")


def record() -> None:
    write(recorded_with(load_catalog()))
