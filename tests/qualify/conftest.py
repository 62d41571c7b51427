import contextlib
import io
import itertools
import json
import sys
from dataclasses import dataclass
from functools import cache

import pytest
import yaml
from typer.main import get_command

from appliance.cli.main import main
from appliance.judge.model import Verdict
from appliance.judge.verdict import instant
from appliance.judge.verdict import qualify as judging
from tests.fakes.machines import Machine

FEW_ROWS = ["bf16", "host-to-device", "all-reduce", "resnet50", "burn"]
built_once = cache(get_command)  # typer would build every command again for each call


@dataclass
class Said:
    code: int
    out: str
    err: str

    @property
    def document(self):
        return json.loads(self.out)

    def having(self, *statuses, name=None):
        return [c for c in self.document["checks"] if c["status"] in statuses and name in (None, c["name"])]

    def only(self, status):
        """The one check that decided the verdict."""
        [check] = self.having("FAIL", "INCONCLUSIVE")
        assert check["status"] == self.document["verdict"] == status
        assert self.code == {"FAIL": 1, "INCONCLUSIVE": 4}[status]
        return check


@pytest.fixture(autouse=True)
def every_verdict_survives_its_json(monkeypatch):
    """Reads back the verdict on every machine that a test of this folder judges."""
    made, verdict_on = [], judging.verdict_on

    def keep(fleet):
        made.append(verdict_on(fleet))
        return made[-1]

    monkeypatch.setattr(judging, "verdict_on", keep)
    monkeypatch.setattr(instant, "verdict_on", keep)
    yield made
    for verdict in made:
        assert Verdict.model_validate_json(verdict.model_dump_json()) == verdict


@pytest.fixture
def command(monkeypatch):
    """`bench` through its entry point, in this process."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["bench", *map(str, arguments)])
        monkeypatch.setattr("typer.main.get_command", built_once)
        monkeypatch.setattr("signal.signal", lambda *_: None)
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
        with (
            contextlib.redirect_stdout(out),
            contextlib.redirect_stderr(err),
            pytest.raises(SystemExit) as end,
        ):
            main()
        return Said(end.value.code, out.buffer.getvalue().decode(), err.getvalue())

    return call


@pytest.fixture
def qualify(tmp_path, command):
    def call(*arguments, spec=None, form="json"):
        if spec is not None:
            (tmp_path / "spec.yaml").write_text(spec if isinstance(spec, str) else yaml.safe_dump(spec))
            arguments += ("--spec", tmp_path / "spec.yaml")
        return command("qualify", *arguments, "--format", form)

    return call


@pytest.fixture
def run_of(tmp_path):
    numbers = itertools.count()
    return lambda **values: Machine(**{"rows": FEW_ROWS} | values).write(tmp_path / f"run{next(numbers)}")


@pytest.fixture
def judge(qualify, run_of):
    """The verdict on a few rows of a made-up machine."""
    return lambda spec=None, **values: qualify(run_of(**values), spec={"rows": ["bf16"]} | (spec or {}))
