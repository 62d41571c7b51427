"""The built-in rows and the qualify suite of each release, so that a run is held to those of its own."""

from functools import cache

from pydantic import TypeAdapter

from appliance.catalog.load import BUILT_IN, Catalog
from appliance.catalog.model import YamlSection

FILE = BUILT_IN / "releases.json"


class ReleasedRow(YamlSection):
    batch_size: int | None
    min_s: float
    full: list[str]  # the fingerprint of each definition that has gone out under this version
    tiny: list[str]


class Release(YamlSection):
    qualify: list[str]
    rows: dict[str, ReleasedRow]

    @classmethod
    def of(cls, catalog: Catalog) -> "Release":
        rows = {}
        for name in catalog.entries:
            full, tiny = catalog.benchmark(name, "full"), catalog.benchmark(name, "tiny")
            rows[name] = ReleasedRow(
                batch_size=full.batch_size,
                min_s=full.timing.min_s,
                full=[full.fingerprint()],
                tiny=[tiny.fingerprint()],
            )
        return cls(qualify=list(catalog.suites["qualify"]), rows=rows)


@cache
def releases() -> dict[str, Release]:
    """By version."""
    return TypeAdapter(dict[str, Release]).validate_json(FILE.read_bytes())
