import textwrap

from appliance.catalog.load import load_catalog
from scripts import benchmarks_page


def lines_of(tmp_path, config, word):
    (tmp_path / "config.yaml").write_text(textwrap.dedent(config))
    page = benchmarks_page.page(load_catalog(tmp_path / "config.yaml"))
    return [line for line in page.splitlines() if word in line]


def test_page_is_up_to_date():
    written = benchmarks_page.PAGE.read_text(encoding="utf-8")
    assert written == benchmarks_page.page(load_catalog()), "run python scripts/benchmarks_page.py"


def test_a_family_takes_one_line_with_its_values_and_weights(tmp_path):
    config = """
        benchmarks:
          sweep:
            workload: benchmarks.trial.sweep
            description: a | b
            milabench: It differs.
            unit: rows/s
            parameters: 268435456
            bytes_per_parameter: 12
            matrix: {precision: [fp32, bf16], batch_size: [1, 2, 4]}
        suites:
          few: {sweep-fp32-b2: 2}
          most: {sweep-fp32-b1: 0, sweep-fp32-b2: 0, sweep-fp32-b4: 3, sweep-bf16-b1: 0, sweep-bf16-b2: 0,
                 sweep-bf16-b4: 0}
    """
    name = "`sweep-fp32-b1` to `sweep-bf16-b4` (6 rows)"
    assert lines_of(tmp_path, config, "sweep") == [
        rf"| {name} | a \| b | 1, 2, 4 | fp32, bf16 | each | rows/s | 268,435,456 "
        "| few 2 for `sweep-fp32-b2`; most 0, but 3 for `sweep-fp32-b4` |",
        f"| {name} | It differs. |",
    ]
