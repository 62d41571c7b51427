"""Writes the tables of checks into docs/checks.md: `python -m scripts.checks_page`."""

from collections import defaultdict
from pathlib import Path

from appliance.judge.rules.table import SECTIONS, Rule
from scripts.benchmarks_page import table

PAGE = Path(__file__).parents[1] / "docs/checks.md"
START = (
    "<!-- `python -m scripts.checks_page` writes these tables from appliance/judge/qualify/table.py. -->\n\n"
)
END = "\n<!-- The tables end. -->\n"


def checks_table() -> str:
    return "\n".join(f"## {title}\n\n{_section(rules)}" for title, rules in SECTIONS.items())


def _section(rules: dict[str, Rule]) -> str:
    """Checks that have the same rule share a line."""
    names = defaultdict(list)
    for name, rule in rules.items():
        names[rule].append(f"`{name}`")
    return table(
        [
            {
                "Check": ", ".join(same),
                "Fails on": rule.fails_on,
                "Otherwise": rule.otherwise,
                "Limit from": rule.source,
                "After a FAIL": f"`{rule.action}`: {rule.remedy}" if rule.remedy else "",
            }
            for rule, same in names.items()
        ]
    )


def with_table(page: str) -> str:
    return page[: page.index(START)] + START + checks_table() + page[page.index(END) :]


if __name__ == "__main__":
    PAGE.write_text(with_table(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
