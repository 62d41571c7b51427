"""What holds for every page: the printers agree, and a column is declared once."""

import csv
import io
import re

import pytest

from appliance.report import columns
from appliance.report import document as tree
from appliance.report.columns import Column
from appliance.report.exports.csv import runs_csv
from appliance.report.table import Cell, Table, figure
from tests.fakes.runs import gpu_run, measured
from tests.support.cli import ROOT
from tests.support.pages import PRINTERS, run_as, table

ODD = "<b>[x](y)|\x1b[2J"


@pytest.fixture
def with_the_manuals_column():
    section = (ROOT / "docs/architecture.md").read_text().partition("## Adding a column")[2]
    declaration = re.search(r"```python\n(.*)\n```", section)[1]
    columns.ROW_COLUMNS.append(eval(declaration, {"Column": Column}))
    yield
    columns.ROW_COLUMNS.pop()


def test_one_declaration_adds_a_column_to_every_format(request):
    run = gpu_run(measured(wall_s=4321.25))
    before = runs_csv([run]).splitlines()[0]
    assert not any("4321" in run_as(form, run) for form in PRINTERS)
    request.getfixturevalue("with_the_manuals_column")
    for form in PRINTERS:
        assert "wall s" in run_as(form, run) and "4321" in run_as(form, run)
        assert "wall s" not in run_as(form, gpu_run(measured()))
    [line] = csv.DictReader(io.StringIO(runs_csv([run])))
    assert (",".join(line), line["wall_s"]) == (f"{before},wall_s", "4321.25")


@pytest.mark.parametrize("form", PRINTERS)
def test_every_fault_comes_before_the_blocks(form):
    faults = [f"fault number {number}." for number in range(2000)]
    text = PRINTERS[form](tree.Document("Title", [tree.Prose("the figures")], faults=faults))
    assert re.findall(r"fault number \d+\.", text.partition("the figures")[0]) == faults


@pytest.mark.parametrize(("form", "depth"), list(zip(PRINTERS, tree.Depth, strict=True)))
def test_detail_is_built_only_for_a_format_that_prints_it(form, depth):
    built = []

    def detail(needed):
        def build():
            built.append(needed)
            return [tree.Prose(f"all of {needed.name}")]

        return tree.Detail(needed, build, [tree.Prose(f"summary of {needed.name}")])

    text = PRINTERS[form](tree.Document("Title", [tree.Section("Part", list(map(detail, tree.Depth)))]))
    assert built == [needed for needed in tree.Depth if needed <= depth]
    for needed in tree.Depth:
        assert re.findall(rf"(\w+) of {needed.name}", text) == ["all" if needed <= depth else "summary"]


@pytest.mark.parametrize("form", PRINTERS)
def test_every_kind_of_block_keeps_text_as_text(form):
    cell = Cell(ODD, aside=ODD, link=ODD, bar_pct=50)
    calendar = tree.Calendar(Table([ODD], [[cell]]), [ODD], [[(ODD, ODD)]], [[tree.Prose(ODD)]], {ODD: ODD})
    blocks = [
        tree.Notice("bad", ODD, ODD, [ODD], [ODD]),
        tree.Totals([tree.Total(ODD, ODD, ODD, marks=[ODD], id=ODD)]),
        tree.FactList([(ODD, ODD)]),
        tree.Section(ODD, [tree.Bullets([ODD]), Table([ODD], [[cell]])], ODD),
        tree.Fold(ODD, [tree.Prose(ODD)], ODD, aside=ODD),
        tree.Detail(tree.Depth.EXHAUSTIVE, lambda: [tree.Verbatim([ODD]), calendar]),
    ]
    text = PRINTERS[form](tree.Document(ODD, blocks, faults=[ODD], name=ODD, recap=ODD))
    assert "\x1b" not in text and text.count("x1b") > 15
    assert ("<b>[" in text, "[x](y)" in text) == (form == "table", form != "markdown")


def test_a_table_drops_empty_columns_and_aligns_figures_by_their_width_on_screen():
    lines = [
        {"name": "漢字", "unknown": figure(None), "kept": None, "rate": figure(5)},
        {"name": "a", "unknown": figure(None), "kept": None, "rate": figure(1000)},
    ]
    text = table(tree.Document("", [Table.of(lines, keep=["kept"]), tree.Section("Empty", [Table.of([])])]))
    assert text.splitlines() == ["name  kept     rate", "漢字  -        5.00", "a     -     1000.00"]
