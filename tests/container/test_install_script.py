"""What `make run` prints while it installs. A script stands in for Python and pip."""

import shutil
import subprocess

import pytest

from tests.support.cli import ROOT

PYTHON = """#!/bin/sh
[ "$1" = -c ] && exit
echo "pip says: $*"
case "$*" in *"$FAILS"*) exit 1 ;; esac
"""


@pytest.fixture
def install(tmp_path):
    for folder in ("scripts", ".venv/bin"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copytree(ROOT / "requirements", tmp_path / "requirements")
    for file in ("scripts/install.sh", "pyproject.toml"):
        shutil.copy(ROOT / file, tmp_path / file)
    (tmp_path / ".venv/.checkout").write_text(str(tmp_path.resolve()))
    (tmp_path / ".venv/bin/python").write_text(PYTHON)
    (tmp_path / ".venv/bin/python").chmod(0o755)

    def install(fails="nothing"):
        env = {"PATH": "/usr/bin:/bin", "FAILS": fails}
        return subprocess.run(
            [tmp_path / "scripts/install.sh", "workloads"], env=env, capture_output=True, text=True
        )

    return install


def test_each_stage_gets_one_line_and_a_second_install_none(install):
    done = install()
    assert (done.returncode, done.stdout) == (0, "")
    assert [line[:16] for line in done.stderr.splitlines()] == [f"[{n}/4] Installing" for n in (1, 2, 3, 4)]
    assert install().stderr == ""


def test_a_failure_shows_the_whole_log_and_is_taken_up_again(install):
    done = install(fails="cuda.txt")
    assert done.returncode == 1 and done.stderr.count("pip says") == 3
    assert done.stderr.endswith("Run the same command again to go on from here.\n")
    assert "[4/4]" in install().stderr
