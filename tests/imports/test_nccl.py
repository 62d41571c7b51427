import random
import re
from itertools import zip_longest

import pytest

from appliance.errors import UsageError
from appliance.judge.compare import compare
from appliance.judge.comparison import exit_code
from appliance.judge.faults import faults
from appliance.results.imports.load import read_runs

MIB, GIB = 1 << 20, 1 << 30
HEADER = """\
#                                                              out-of-place                       in-place
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)            (us)  (GB/s)  (GB/s)
"""  # noqa: E501
SUMMARY = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 99.5\n#\n"
OLD = """\
# nThread 1 nGpus 2 minBytes 8 maxBytes 1073741824 step: 2(factor) warmup iters: 5 iters: 20 validation: 1
#   Rank  0 Pid     7 on        box device  0 [0x07] Some GPU
#   Rank  1 Pid     7 on        box device  1 [0x0f] Some GPU
#       size         count    type   redop     time   algbw   busbw  error     time   algbw   busbw  error
  1073741824     268435456   float     sum    10737  100.00  100.00  5e-07    10737  100.00  100.00  5e-07
"""
OLDEST = """\
#   Rank  0 on        box device  0 [0x07] Some GPU
#   Rank  1 on        box device  1 [0x0f] Some GPU
#      bytes             N    type      op     time  algbw  busbw      res     time  algbw  busbw      res
  1073741824     268435456   float     sum   10.737  100.00  100.00    0e+00   10.737  100.00  100.00    0e+00
"""


def lines(
    sizes=(MIB, 256 * MIB, GIB, 4 * GIB), kind="float sum -1", factor=1.5, share=1, checks="00", rate=100
):
    """algbw is `rate` at 1 GiB and half of it elsewhere. In place it is 2 GB/s higher."""
    text = ""
    for size in sizes:
        text += f"{size:12}  {size // 4 // share:12}  {kind}"
        for more, check in zip((0, 2), checks, strict=True):
            algbw = (rate if size == GIB else rate / 2) + more
            text += f"  {size / algbw / 1000:7.1f}  {algbw:6.2f}  {algbw * factor:6.2f}  {check:>5}"
        text += "\n"
    return text


def output(body=None, hosts="aaaa", model="NVIDIA Some GPU", **options):
    ranks = "".join(
        f"#  Rank {rank:2} Group  0 Pid     71 on    node-{host} device  {hosts[:rank].count(host)} "
        f"[0000:1{rank}:00] {model}\n"
        for rank, host in enumerate(hosts)
    )
    settings = "# nThread 1 nGpus 1 minBytes 8 maxBytes 4294967296 step: 2(factor) validation: 1\n"
    return f"{settings}# Using devices\n{ranks}{HEADER}{lines(**options) if body is None else body}{SUMMARY}"


GATHER = {"kind": "float none -1", "factor": 0.75, "share": 4}
UNCHECKED = {"checks": ("N/A", "N/A")}


def test_its_figures_and_its_machine(read):
    (run,) = read(output())
    (row,) = run.rows
    assert (row.name, row.status, row.perf, row.unit, row.device_count) == (
        "all-reduce",
        "ok",
        150,
        "GB/s",
        4,
    )
    assert {case.name: case.perf for case in row.cases} == {
        "1 MiB": 75,
        "256 MiB": 75,
        "1 GiB": 150,
        "4 GiB": 75,
    }
    assert (row.metrics["in_place_bus_bandwidth"].value, row.step_ms) == pytest.approx((153, 10.7374))
    assert (run.source.tool, run.machine.hostname, len(run.machine.gpus)) == ("nccl-tests", "node-a", 4)
    assert not faults(run)


@pytest.mark.parametrize("text", [OLD, OLDEST], ids=["2019", "2017"])
def test_in_the_old_layouts_only_the_summary_shows_a_wrong_result(read, text):
    ((row,),) = [run.rows for run in read(text + SUMMARY)]
    assert (row.name, row.status, row.perf, row.step_ms) == ("all-reduce", "ok", 100, 10.737)
    assert read(text + SUMMARY.replace("0 OK", "3 FAILED"))[0].rows[0].wrong_result


@pytest.mark.parametrize(
    "text",
    [
        output(checks=("0", "1e+06")).replace(SUMMARY, ""),
        output(lines() + lines([8 * GIB], checks="70").rpartition("  7  ")[0] + "  7\n"),
        OLD.replace("5e-07\n", "2e+00*\n"),
    ],
    ids=["in place", "in a cut line", "starred"],
)
def test_a_wrong_count_is_a_fault(read, text):
    (run,) = read(text)
    assert (run.rows[0].status, run.rows[0].wrong_result) == ("failed", True)
    assert [(fault.checks[0].name, fault.gpu) for fault in faults(run)] == [("wrong-result", None)]


LOG = "node-a:71:71 [0] NCCL INFO AllReduce: opCount 0 count 8 datatype 7 op 0 root 0\n"


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\n" + LOG),
        lambda text: text.replace("sum -1", "sum -1" + LOG + LOG),
        lambda text: text.replace("150.00      0", "150.00      0" + LOG),
        lambda text: re.sub(r"(?m)^", "[1,0]<stdout>:", text.replace("sum -1", "sum -1" + LOG)),
        lambda text: re.sub(r"(?m)^", " 0: ", text.replace("sum -1", "sum -1" + LOG)),
        lambda text: re.sub(r"(?m)^", "> 2026-01-02T03:04:05Z ", text),
        lambda text: re.sub(r" +", "\t", text),
        lambda text: text.replace("#wrong\n", "#wrong timestamp\n").replace(
            " 0\n", " 0 2026-01-02 03:04:05\n"
        ),
    ],
    ids=range(8),
)
def test_as_launchers_and_the_log_leave_it(read, change):
    assert read(change(output())) == read(output())


def test_as_editors_save_it(read, saved_as):
    assert read(output(), **saved_as) == read(output())


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("all-gather", output(**GATHER)),
        ("all-to-all", output(**GATHER, checks=("0", "N/A"))),
        ("reduce-scatter", output(factor=0.75, share=4)),
        ("send-recv", output(factor=1, checks=("0", "N/A"))),
        ("broadcast", output(kind="float none 0", factor=1)),
        ("reduce", output(kind="float sum 0", factor=1)),
        ("all-reduce-multinode", output(hosts="aabb")),
        ("all-gather-or-all-to-all", output(**GATHER | UNCHECKED)),
        ("all-to-all", "$ mpirun build/alltoall_perf -c 0\n" + output(**GATHER | UNCHECKED)),
        ("all-gather", "The all-reduce was slow, so we ran this:\n" + output(**GATHER)),
        ("alltoallv", "# Collective test starting: alltoallv_perf\n" + output(**GATHER)),
    ],
    ids=range(11),
)
def test_which_collective_it_is(read, name, text):
    assert [row.name for run in read(text) for row in run.rows] == [name]


@pytest.mark.parametrize(
    ("sizes", "perf_size", "noted"),
    [([8, 4 * GIB], 4 * GIB, True), ([GIB // 2, 2 * GIB], GIB // 2, True), ([0, GIB - 64], GIB, False)],
)
def test_the_nearest_size(read, sizes, perf_size, noted):
    (run,) = read(output(sizes=sizes))
    assert run.rows[0].definition["size_bytes"] == perf_size
    assert any("nearest size" in note for note in run.notes) == noted


def test_several_tests_types_and_operations(read):
    mixed = lines() + lines(kind="half sum -1", rate=80) + lines(kind="float max -1", checks="05")
    first, again, other = read(output(mixed) + output(**GATHER) + output(rate=20) + output(hosts="bbbb"))
    assert [(row.name, row.perf, row.wrong_result) for row in first.rows] == [
        ("all-reduce", 150, False),
        ("all-reduce-half", 120, False),
        ("all-reduce-max", 150, True),
        ("all-gather", 75, False),
    ]
    assert (again.rows[0].perf, other.machine.hostname) == (30, "node-b")


def test_a_folder_of_logs_is_one_run(tmp_path):
    files = {"a.log": output(), "alltoall.out": output(**GATHER | UNCHECKED), "readme.txt": "Hello"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (run,) = read_runs(tmp_path)
    assert [row.name for row in run.result.rows] == ["all-reduce", "all-to-all"]
    assert "readme.txt" in run.result.notes[-1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (output(**UNCHECKED), "not checked"),
        (output().partition("150.00")[0], "left out line 12"),
        (output().replace("150.00", "150,00"), "left out line 12"),
        (output().replace("150.00", "15" + LOG + "0.00"), "left out line 12"),
        (output().replace(SUMMARY, ""), "cut short"),
        (output(hosts="aa"), "does not fit the ranks"),
    ],
    ids=range(6),
)
def test_what_is_missing_is_said(read, text, words):
    (run,) = read(text)
    assert words in " ".join(run.notes)
    assert run.rows[0].perf in (75, 150)


def interleaved(*texts, lag=0):
    """Their lines in turn. Each text starts `lag` lines after the one before it."""
    each = [[""] * lag * place + text.splitlines(keepends=True) for place, text in enumerate(texts)]
    return "".join(line for turn in zip_longest(*each, fillvalue="") for line in turn)


@pytest.mark.parametrize("lag", [0, 1, 7, 11])
@pytest.mark.parametrize(
    "prefix",
    ["node-{}: ", " {}: ", "[1,{}]<stdout>:", "[pod/nccl-{}/test] ", "2026-01-02T03:04:05.6Z n{} | "],
)
def test_launches_that_print_at_once_are_told_apart_by_their_prefixes(read, prefix, lag):
    texts = {1: output(), 10: output(hosts="bbbb", rate=10)}
    labelled = [re.sub(r"(?m)^(?=.)", prefix.format(label), text) for label, text in texts.items()]
    runs = read(interleaved(*labelled, lag=lag))
    assert [(run.machine.hostname, run.rows[0].perf) for run in runs] == [("node-a", 150), ("node-b", 15)]


def test_a_failure_stays_with_its_own_launch(read):
    crashed = output(hosts="bbbb").replace(SUMMARY, "Test NCCL failure common.cu:9\n")
    first, second = (
        re.sub(r"(?m)^(?=.)", f"{host}: ", text) for host, text in (("a", output()), ("b", crashed))
    )
    lines = interleaved(first, second).splitlines(keepends=True)
    runs = read("".join([*lines[:9], "c: Test CUDA failure util.cu:5\n", *lines[9:]]))
    assert [run.rows[0].status for run in runs] == ["ok", "failed"]
    assert "c: Test CUDA failure" in " ".join(runs[0].notes)


@pytest.mark.slow
@pytest.mark.parametrize("ranks", ["other", "same", "none"])
@pytest.mark.parametrize("second", [{"rate": 10}, GATHER], ids=["same test", "other test"])
@pytest.mark.parametrize("sizes", [[GIB], [MIB, GIB, 4 * GIB]], ids=["one size", "three sizes"])
def test_launches_with_no_prefix_are_never_merged(read, ranks, second, sizes):
    texts = [output(sizes=sizes), output(hosts="bbbb" if ranks == "other" else "aaaa", sizes=sizes, **second)]
    if ranks == "none":
        texts = [re.sub(r"#  Rank.*\n", "", text) for text in texts]
    apart = sorted(row.perf for text in texts for row in read(text)[0].rows)
    outcomes = set()
    for lag in range(20):
        try:
            runs = read(interleaved(*texts, lag=lag))
        except UsageError:
            outcomes.add("refused")
        else:
            outcomes.add("read")
            assert sorted(row.perf for run in runs for row in run.rows) == apart, lag
    assert outcomes == {"refused", "read"}


@pytest.mark.slow
def test_no_order_of_lines_gives_a_wrong_figure(read):
    texts = [
        output(sizes=[MIB, GIB], hosts=host * 4, rate=rate)
        for host, rate in zip("abc", (10, 40, 100), strict=True)
    ]
    outcomes = set()
    for dice in map(random.Random, range(200)):
        waiting, mixed = [text.splitlines(keepends=True) for text in texts], []
        while waiting := [lines for lines in waiting if lines]:
            turn, count = dice.choice(waiting), dice.choice([1, 3, 8, 20, 20])
            mixed += turn[:count]
            del turn[:count]
        try:
            outcomes.add(
                tuple(sorted((run.machine.hostname, run.rows[0].perf) for run in read("".join(mixed))))
            )
        except UsageError:
            outcomes.add("refused")
    assert outcomes == {"refused", (("node-a", 15), ("node-b", 60), ("node-c", 150))}


def test_the_cycles_of_one_launch_are_averaged(read):
    (run,) = read(output(lines() + lines(rate=80)))
    assert run.rows[0].perf == 135 and "mean of 2 cycles" in " ".join(run.notes)


@pytest.mark.parametrize(
    ("kept", "ending", "options", "ranks"),
    [
        ([7], "", {"factor": 1.75}, 8),
        ([0, 1, 7], "", {"factor": 1.75}, 8),
        ([0, 1], "", {"factor": 1.75}, None),
        ([0, 1], "...\n", {"kind": "float none 0", "factor": 1}, None),
    ],
)
def test_a_shortened_list_of_ranks_gives_no_machine(read, kept, ending, options, ranks):
    text = output(hosts="aaaabbbb", **options).replace(HEADER, ending + HEADER)
    (run,) = read(re.sub(r"#  Rank +(\d).*\n", lambda line: line[0] * (int(line[1]) in kept), text))
    assert (run.rows[0].device_count, run.settings.nodes) == (ranks, None)
    assert (run.machine.hostname, run.machine.gpus, run.settings.devices) == (None, [], [])
    assert "nodes" not in run.rows[0].definition


def test_a_cut_after_a_whole_list_of_ranks_keeps_the_machine(read):
    assert read(output().replace(HEADER, "...\n" + HEADER)) == read(output())


@pytest.mark.parametrize(("good", "bad"), [("99.5", "99.5 FAILED"), ("0 OK", "0 FAILED")])
def test_a_logs_own_failed_is_kept(read, good, bad):
    ((row,),) = [run.rows for run in read(output().replace(good, bad))]
    assert (row.status, row.score, row.perf, row.wrong_result) == ("failed", None, 150, False)
    assert bad in row.reason


def test_a_crash_fails_and_one_rank_is_skipped(read):
    crash = "node-a: Test NCCL failure common.cu:9 'unhandled system error'\n"
    for text in (output().replace(SUMMARY, crash), output().partition(HEADER)[0] + crash):
        (row,) = read(text)[0].rows
        assert (row.status, row.reason, row.wrong_result) == ("failed", crash[8:-1], False)
    (row,) = read(output(hosts="a", factor=0))[0].rows
    assert (row.status, row.perf) == ("skipped", None)
    with pytest.raises(UsageError, match="no header"):
        read(output().replace(HEADER, ""))


def test_two_imports_get_a_verdict_only_for_the_same_work(read):
    def verdict(text):
        return compare(read(output())[0], read(text)[0]).rows[0].verdict

    amd = output(model="AMD Instinct Some", rate=80)
    assert (read(amd)[0].source.tool, verdict(amd)) == ("rccl-tests", "slower")
    unlisted = re.sub(r"#  Rank.*\n", "", output())
    for text in (output(sizes=[MIB]), output(kind="half sum -1"), output(hosts="aa", factor=1), unlisted):
        assert verdict(text) == "not-comparable"


def test_against_our_own_row(read):
    (theirs,) = read(output())
    row = theirs.rows[0].model_copy(update={"perf": 120, "definition": {"params": {"size_bytes": GIB}}})
    ours = theirs.model_copy(update={"source": None, "rows": [row]})
    found = compare(theirs, ours)
    assert (found.indicative.ratio, exit_code([found])) == (pytest.approx(0.8), 4)
    for text in (output(sizes=[MIB]), output(kind="half sum -1"), output(hosts="aa", factor=1)):
        assert compare(ours, read(text)[0]).indicative is None
