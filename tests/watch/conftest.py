import itertools

import pytest

from tests.fakes.machines import Machine, edit, h100s
from tests.qualify.conftest import command  # noqa: F401


@pytest.fixture
def nightly(tmp_path):
    """Writes one run of a node of two GPUs into `tmp_path / "runs"`. `change` edits its result."""
    numbers = itertools.count()

    def write(day, node=0, change=None, **values):
        usual = {
            "host": f"node{node}",
            "cards": h100s(2, 8 * node),
            "rows": ["bf16", "all-reduce"],
            "samples": 8,
        }
        folder = Machine(**usual | values, day=day).write(tmp_path / "runs" / f"{day}-{node}-{next(numbers)}")
        if change:
            edit(folder / "result.json", change)
        return folder

    return write


@pytest.fixture
def watch(tmp_path, command):  # noqa: F811
    (tmp_path / "spec.yaml").write_text("rows: [bf16]")

    def call(*arguments):
        said = command("watch", tmp_path / "runs", "--spec", tmp_path / "spec.yaml", *arguments or ["--json"])
        if "--json" in (arguments or ["--json"]) and said.out:
            said.nodes = {node["host"]: node for node in said.document["nodes"]}
        return said

    return call
