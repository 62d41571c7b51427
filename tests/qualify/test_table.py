"""The table of checks is whole, the manual follows it, and a health check is quick to add."""

import re

from appliance.judge.rules import memory as counters
from appliance.judge.rules.host import REMEDIES
from appliance.judge.rules.table import CHECKS, Rule
from scripts import checks_page
from tests.support.cli import ROOT


def names_in_the_code():
    """Those given outright to a function that makes a check, or kept in a variable called `name` first."""
    functions = "check|says|at_least|held_to|not_established|unread|untold|_named|_term"
    makers = rf"\b(?:{functions})\(\s*|\bname(?:, \w+)* = "
    for path in (ROOT / "appliance/judge").rglob("*.py"):
        yield from re.findall(rf'(?:{makers})"([\w.-]+)"', path.read_text())


def test_the_table_has_the_checks_that_the_code_makes():
    by_section = {name for name in CHECKS if name.startswith(("infiniband.", "rdma."))}
    assert {*names_in_the_code(), *REMEDIES, *by_section} == set(CHECKS)


def test_a_check_that_can_fail_says_what_to_do():
    assert [name for name, rule in CHECKS.items() if bool(rule.fails_on) != bool(rule.remedy)] == []


def test_the_manual_has_todays_table():
    page = checks_page.PAGE.read_text(encoding="utf-8")
    assert page == checks_page.with_table(page), "run python -m scripts.checks_page"


def test_the_example_in_the_architecture_page_adds_a_check(judge, monkeypatch):
    section = (ROOT / "docs/architecture.md").read_text().partition("## Adding a health check")[2]
    function, line = re.findall(r"```python\n(.*?)```", section, re.DOTALL)[:2]
    monkeypatch.setattr(counters.COUNTERS, "_functions", list(counters.COUNTERS._functions))
    exec(function, dict(vars(counters)))
    [(name, rule)] = eval(f"{{{line}}}", {"Rule": Rule}).items()
    monkeypatch.setitem(CHECKS, name, rule)

    found = judge(afterwards={5: {"remapped": [0, 1, 0, 0]}}).only("FAIL")
    assert (found["name"], found["gpu"]["index"], found["next_step"]) == (name, 5, rule.remedy)
    assert judge().code == 0
