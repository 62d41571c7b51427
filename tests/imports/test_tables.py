import re

import pytest

from appliance.errors import UsageError

OLD = """\
=================
Benchmark results
=================
                         fail   n       perf   sem%   std% peak_memory          score weight
bert-fp16                   0   1      64.00   1.8%   9.9%       23976      64.000000   1.00
opt-1_3b                    1   1        NaN    NaN    NaN          -1            NaN   1.00
resnet50                    0   1       4.00   3.2%  24.4%        4190       4.000000   1.00
opt-6_7b-multinode        NaN NaN        NaN    NaN    NaN         NaN            NaN   1.00

Scores
------
Failure rate:      33.33% (FAIL)
Score:               4.00
"""
NEW = """\
bench           | fail |   n |       perf |   sem% |   std% | peak_memory |      score | weight
brax            |    1 |   1 |    6469.30 |   0.0% |   0.1% |         nan |       0.00 |   1.00
dinov2-single   |    4 |   4 |        nan |   nan% |   nan% |       28417 |        nan |   0.00
fp32            |    0 |   8 |      49.29 |   0.1% |   1.3% |        1769 |     197.18 |   0.00
lightning-gpus  |    0 |   1 |    1080.26 |   4.5% |  35.6% |       26313 |    1080.26 |  10.00
"""
TODAY = """\
index | fail | n | ngpu | perf | sem% | std% | peak_memory | score | weight | energy (Kj) | enabled
net   |    0 | 2 |    1 | 4.00 | 0.2% | 3.1% |        2048 |  8.00 |   1.00 |       1.500 | True
other |    0 | 2 |    1 | 1.50 | 0.2% | 3.1% |        2048 |  3.00 |   1.00 |         nan | True
off   |  nan | nan |  0 |  nan | nan% | nan% |         nan |   nan |   5.00 |       0.000 | False
"""
SYSTEM = "System\n------\ncpu:      Some CPU\nproduct:  NVIDIA Some GPU\nn_gpu:    4\nmemory:   81920.0\n\n"


def test_the_2023_layout(read):
    (run,) = read(OLD)
    assert (run.score, run.failure_rate) == pytest.approx((4, 1 / 3))
    assert (run.coverage.weight_covered, run.coverage.completed_score) == pytest.approx((2, 16))
    assert [row.status for row in run.rows] == ["ok", "failed", "ok", "skipped"]
    assert [row.peak_memory_mib for row in run.rows] == [23976, None, 4190, None]
    assert (run.started, run.settings.device, run.source.file) == (None, None, "pasted.txt")


def test_the_2024_layout_counts_gpus_and_not_repeats(read):
    (run,) = read(NEW)
    assert [(row.plan, row.device_count) for row in run.rows] == [
        ("all", 4),
        ("each", 4),
        ("each", 4),
        ("all", 4),
    ]
    assert (run.rows[0].status, run.rows[0].perf, run.rows[0].score) == ("failed", 6469.3, 0)
    assert run.score == pytest.approx(1080.26 ** (10 / 11))
    assert "No Score was printed" in run.notes[-1]


def test_todays_layout_has_todays_formula(read):
    (run,) = read(TODAY)
    assert [(row.perf, row.weight, row.device_count) for row in run.rows] == [
        (4, 1, 2),
        (1.5, 1, 2),
        (None, 0, 2),
    ]
    assert run.score == pytest.approx(((8 + 1) * (3 + 1)) ** 0.5)


def test_a_printed_score_shows_the_formula(read):
    (run,) = read(TODAY.replace("index", "bench") + "\nScore: 6.00\n")
    assert run.score == pytest.approx(6)
    assert not any("rows give" in note for note in run.notes)


def test_a_failed_row_without_figures_counts(read):
    head = "bench | fail | n | perf | sem% | std% | peak_memory | score | weight\n"
    (run,) = read(
        head + "a | 0 | 1 | 16.00 | 0.1% | 1.0% | 40 | 16.00 | 1.00\nb | 1 | 1" + " | N/A" * 5 + " | 1.00\n"
    )
    assert (run.score, run.coverage.partial, run.failure_rate) == (pytest.approx(4), True, 0.5)


def test_a_row_that_is_quoted_further_down_is_left_out_with_a_note(read):
    (run,) = read(NEW + "\nLast week we had:\n> " + NEW.splitlines()[3].replace("49.29", "55.00") + "\n")
    assert run.rows == read(NEW)[0].rows
    assert any(note.startswith("Left out line 8:") for note in run.notes)


@pytest.mark.parametrize("row", ["llama | crashed", "llama FAILED", "llama | 1 | 1 | | | | | | 1.00"])
def test_a_row_that_was_typed_over_is_not_passed_over(read, row):
    with pytest.raises(UsageError, match="line 6: expected a name"):
        read(f"{NEW}{row}\n")


def test_the_system_section_names_the_machine(read):
    first, second = read(SYSTEM + NEW + "\n" + OLD)
    assert [(gpu.model, gpu.memory_mib) for gpu in first.machine.gpus] == [("NVIDIA Some GPU", 81920)] * 4
    assert second.machine.gpus == []


@pytest.mark.parametrize("table", [OLD, NEW, TODAY], ids=["2023", "2024", "2026"])
@pytest.mark.parametrize(
    "paste",
    [
        lambda text: f"Hi, we ran 2 of 3 jobs on 4 GPUs:\n```\n{text}```\nRun 2\nIt did not fail, thanks",
        lambda text: re.sub(r"(?m)^", "> ", text),
        lambda text: re.sub(r"(?m)^", "2024-05-01T10:00:00Z ", text),
        lambda text: re.sub(r"[ |]+", "\t", text),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: re.sub(r"(?m)(\| +1\.00|0 +1\.00|True)$", r"\1 - 5% slower than in run 2", text),
        lambda text: text + "\nOur disks:\n- scratch 81.20% 40.75% -40.45%\n| a | 1 | 2 |\nold Score: 9.00\n",
        lambda text: text + "\ngpu0 1 2 3 4 5 6 7 8\n",
        lambda text: text + "\n-- \nBob | ACME | 555 0100\n",
        lambda text: re.sub(r"(?m)(weight|enabled)$", r"\1 <- from run 2", text),
        lambda text: text.replace("nan |", "N/A |"),
        lambda text: re.sub(r"(?m)^(.*\|.*)$", r"| \1 |", text).replace(
            "weight |\n", "weight |\n|---|---|\n"
        ),
        lambda text: re.sub(r"(?m)^(\w\S*)", "\x1b[1m\\1\x1b[0m", text),
        lambda text: text.replace("\nresnet50", "\nsome words in between\nresnet50").rstrip(),
    ],
)
def test_as_people_paste_it(read, table, paste):
    assert read(paste(table)) == read(table)


def test_as_editors_save_it(read, saved_as):
    assert read(OLD + NEW, **saved_as) == read(OLD + NEW)


def test_a_cut_within_any_row_is_noticed(read):
    for end in range(NEW.index("brax"), len(NEW) - 1):
        if "\n" not in NEW[end - 1 : end + 1]:
            with pytest.raises(UsageError, match="cut short"):
                read(NEW[:end])


def test_totals_that_the_rows_do_not_give_are_kept_and_flagged(read):
    (run,) = read(re.sub(r"opt-1_3b .*\n", "", OLD))
    assert (run.score, run.failure_rate) == pytest.approx((4, 0.3333))
    assert "The printed Score is 4.00, but the rows give 6.35: rows are missing" in run.notes[-2]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (OLD.replace("64.00 ", "64,00 "), "line 5: '64,00' is not a number"),
        (OLD.replace("23976", ""), "line 5: expected a name and 8 figures"),
        (OLD.replace("23976", "lots"), "line 5: expected a name and 8 figures"),
        (OLD.replace("23976", "23976 MiB or so"), "line 5: expected a name and 8 figures"),
        (OLD.replace("resnet50 ", "bert-fp16"), "'bert-fp16' is repeated"),
        (OLD + OLD.splitlines()[4].replace("bert", "t5"), "follows the totals"),
        (OLD.replace(" weight", "\nweight"), "the header has no `weight`"),
        (OLD.replace("1   1  ", "2   1  "), "`fail` at most `n`"),
        (OLD.replace(" 4.000000", "-4.000000"), "negative"),
        (OLD.replace(" 4.000000", "1e999"), "Cannot import"),
        (OLD[: OLD.index("bert")], "no rows"),
        ("Dear all,", "Found nothing to import"),
        ("", "Found nothing to import"),
    ],
    ids=range(13),
)
def test_a_damaged_table_names_its_fault(read, text, words):
    with pytest.raises(UsageError, match=words):
        read(text)


def test_a_heading_that_was_typed_as_two_words(read):
    assert read(TODAY.replace("peak_memory", "Peak Memory"))[0].rows[0].peak_memory_mib == 2048
