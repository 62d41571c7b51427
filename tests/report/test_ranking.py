"""The views of serving rows and of offers, and the commands that choose rows and take prices."""

import csv
import io
import json

import pytest
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from appliance.cli.main import app
from appliance.errors import UsageError
from appliance.report.sections.serving import CAVEAT
from appliance.report.text import visible
from appliance.results.model import RowFinding
from tests.fakes.offers import curve, offer, served, times, trained
from tests.fakes.runs import save
from tests.report.test_exports import NAMES

TEXTS = ["table", "markdown", "html"]


@pytest.fixture
def bench(tmp_path):
    """Saves the runs, and gives the command's output."""

    def call(command, runs, *arguments, code=0):
        folders = [tmp_path / f"run{place}" for place in range(len(runs))]
        for folder, run in zip(folders, runs, strict=True):
            if not folder.exists():
                save(folder, run)
        done = CliRunner().invoke(app, [command, *map(str, folders), *arguments], catch_exceptions=False)
        assert done.exit_code == code, done.output
        return done.stdout

    return call


def offers(names="ab", **values):
    return [offer(name, trained(25_000), *curve(), **values) for name in names]


@pytest.mark.parametrize("form", TEXTS)
def test_a_report_has_the_best_within_the_limits(bench, form):
    few = {"ttft": times(300).model_copy(update={"p99": None}), "tpot": times(20)}
    finding = RowFinding(code="not-captured", evidence="it failed")
    run = offer(
        "a", *curve(), served(32, 800, family="serve-70b", plan="all", series=few, findings=[finding])
    )
    text = bench("report", [run], "--format", form)
    assert "tpot 100 ms: 6000.00 tokens/s for each GPU, at 128 requests" in text
    assert "tpot 30 ms: 3000.00 tokens/s for each GPU, at 32 requests" in text
    assert "tpot 100 ms: 100.00 tokens/s for each GPU" in text
    assert "tpot 30 ms: none meets it" in text
    assert all(part in text for part in (CAVEAT, "= 600.00", "72%", "156.25"))
    assert text.count("tokens/s for each user</text>") == (form == "html")
    assert "against batch" not in text


def test_the_notes_of_a_row_name_each_warning_once(bench):
    findings = [RowFinding(code="throttled", evidence=f"on GPU {index}") for index in (0, 1)]
    text = bench("report", [offer("a", served(32, 800, findings=findings))], "--format", "markdown")
    assert text.count("| throttled |") == 2  # among the rows, and among the serving rows


@pytest.mark.parametrize(
    "prices",
    ["--price 72 --price 36", "--price 72 36", "--price €72 36€", "--price US$72 US$36", "--price=72 36.0"],
)
def test_prices_go_with_the_runs_in_order(bench, prices):
    found = json.loads(bench("rank", offers(), *prices.split(), "--json"))
    assert [
        (one["run"], one["price"], one["training_cost_per_million_tokens"]) for one in found["offers"]
    ] == [
        ("b", 36, 0.05),
        ("a", 72, 0.1),
    ]
    assert found["offers"][0]["serving_cost_per_million_tokens"] == pytest.approx(36 / 172.8)
    assert (found["training_row"], found["serving_family"]) == ("pretrain-8b-slice", "serve-8b")


@pytest.mark.slow
@pytest.mark.parametrize(
    "prices",
    [
        "1 2",
        "1 2 3 4",
        "2,50 3,10 4,20",
        "2,50 3",
        "2,05,3",
        "1,,2",
        "1 2 0",
        "1 2 -3",
        "1,2,nan",
        "1,2,3",
        "1 $2 €3",
    ],
)
def test_doubtful_prices_are_refused(bench, prices):
    with pytest.raises(UsageError, match="price"):
        bench("rank", offers("abc"), "--price", *prices.split())


@pytest.mark.parametrize("form", TEXTS)
def test_faults_trials_ties_and_marks_are_in_every_text(bench, form):
    wrong = trained(None, "broken", tags=[], status="failed", wrong_result=True, reason="wrong", fail=1)
    runs = [offer("a", trained(100), wrong, size="tiny", used=2), offer("b", trained(25), size="tiny")]
    text = bench("rank", runs, "--price", "1", "1", "--format", form)
    assert text.index("FAULT") < text.index("TRIAL") < text.index("price/h")
    for part in (
        "a tie between a at 1.39 (has a FAULT) and b",
        "PARTIAL",
        "2 of its 8 GPUs",
        "only some of its model",
    ):
        assert part in text


def test_the_page_has_the_currency_the_saving_and_a_chart(bench):
    arguments = ("--price", "€72", "36", "--select", "serving", "--max-tpot-ms", "15", "--format")
    assert "Cheapest to serve with serve-8b: b at €0.417, 50% less than a" in bench(
        "rank", offers(), *arguments, "table"
    )
    assert bench("rank", offers(), *arguments, "html").count("<figure>") == 1


def test_csv_has_a_line_for_each_offer_and_leaves_unknowns_empty(bench):
    runs = [offer("=1+1"), *offers("b")]
    good, empty = csv.DictReader(io.StringIO(bench("rank", runs, "--price", "1", "36", "--format", "csv")))
    assert float(good["training_cost_ci95_low"]) < 0.05 < float(good["training_cost_ci95_high"])
    assert [empty[key] for key in ("run", "serving_cost_per_million_tokens", "serving_reason")] == [
        "'=1+1",
        "",
        "no-rows",
    ]


def test_one_run_can_be_ranked_at_two_prices(tmp_path):
    folder = str(save(tmp_path / "a", offers()[0]))
    found = json.loads(
        CliRunner().invoke(app, ["rank", "--price", "2", "1", folder, folder, "--json"]).output
    )
    assert [(one["run"][-3:], one["training_place"]) for one in found["offers"]] == [("(2)", 1), ("(1)", 2)]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text(bench, name):
    rows = trained(1, name), served(1, 100, family=name), served(8, 500, tpot=20, family=name)
    runs = [offer(name, *rows), offer(f"{name}2", *rows)]
    for command in (("rank", runs, "--price", "1", "1"), ("report", runs[:1])):
        table, markdown, html = (bench(*command, "--format", form) for form in TEXTS)
        assert visible(name).strip() in table
        assert "\x1b" not in table + markdown + html
        assert "<img" not in html
        tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
        inline = [child for token in tokens for child in token.children or ()]
        kinds = {child.type for child in inline if not child.content.startswith("bench ")}
        assert kinds <= {"text", "strong_open", "strong_close"}


@pytest.mark.parametrize(
    ("select", "count", "code"),
    [("serving", 4, 0), ("serve-8b-c1", 1, 0), ("*-c1*,serve-8b-c32", 3, 0), ("pretraining", 1, 1)],
)
def test_compare_judges_only_the_selected_rows(bench, select, count, code):
    runs = [*offers("a"), offer("b", trained(1), *curve())]
    assert len(json.loads(bench("compare", runs, "--select", select, "--json", code=code))["rows"]) == count


@pytest.mark.parametrize("select", ["serving,absent", ","])
def test_a_selection_that_matches_nothing_is_refused(bench, select):
    with pytest.raises(UsageError):
        bench("compare", offers(), "--select", select)


@pytest.mark.parametrize(("workload", "claimed"), [("benchmarks.llm.serve", False), ("mine.py", True)])
def test_a_ttft_with_no_queue_is_not_said_to_meet_a_limit(bench, workload, claimed):
    runs = [offer(name, served(32, 800, definition={"workload": workload})) for name in "ab"]
    for text in (bench("report", runs[:1]), bench("rank", runs, "--price", "1", "2")):
        assert ("ttft 2000 ms" in " ".join(text.split())) == claimed
