"""The language rows against their goals on one H100. Two parts, since each must fit ten minutes."""

from collections.abc import Generator, Iterator
from datetime import datetime

from scripts.kinds import Figure, Json
from scripts.measure.common import ON_GPU, ONE_GPU, REHEARSAL, judged, run_result

MIN_BUSY_PCT = 90
SUITE_GOAL_S = 720
# vLLM's rates for Llama-3.1-8B in bf16, from pytorch/ao, docs/source/workflows/inference.md.
VLLM_DECODE, VLLM_PREFILL = 6612, 30946
CUDNN_FORWARD_TFLOP_S = 529  # causal at 8192 tokens, from Dao-AILab/flash-attention
PREFILL_TOKENS = 4096 if ON_GPU else 16


def suite_rows(select: str, share: float) -> Generator[Figure, None, dict[str, Json]]:
    """Yields each row's line, and returns the rows. `share` of the suite's time is theirs."""
    result = run_result("--suite", "llm", "--select", select, *ONE_GPU)
    rows = {row["name"]: row for row in result["rows"] if row["status"] != "skipped"}
    for name, row in rows.items():
        busy, codes = row["gpu_busy_pct"], [finding["code"] for finding in row["findings"]]
        ours = f"{row['perf']:.5g} {row['unit']}, {busy}% busy" if row["perf"] else row["reason"]
        whole = not {"not-captured", "not-compiled"} & set(codes)
        met = judged(whole and (busy or 0) >= MIN_BUSY_PCT) if row["status"] == "ok" else False
        yield name, ours, " ".join([*row["kernels"].values(), *codes]), met
    start, end = (datetime.fromisoformat(result[key]) for key in ("started", "finished"))
    taken_s, goal_s = (end - start).total_seconds(), share * SUITE_GOAL_S
    yield (
        "These rows' time",
        f"{taken_s:.0f} s",
        f"{goal_s:.0f} s of the suite's {SUITE_GOAL_S}",
        judged(taken_s < goal_s),
    )
    return rows


def against(what: str, value: float | None, goal: float, unit: str) -> Figure:
    return what, f"{value or 0:.5g} {unit}", f"goal {goal:.5g}", judged((value or 0) >= goal)


def serving() -> Iterator[Figure]:
    rows = yield from suite_rows("serve-8b-c1" if REHEARSAL else "serving", 0.75)
    yield against("One request", rows["serve-8b-c1"]["perf"], 150, "tokens/s")


def pretraining() -> Iterator[Figure]:
    """With the two shapes for which vLLM's rates are published."""
    rows = yield from suite_rows("attention,pretrain-8b-slice" + ("" if REHEARSAL else ",pretraining"), 0.25)
    yield against("Share of the peak", rows["pretrain-8b-slice"]["mfu_pct"], 50, "%")
    yield (
        "Attention, both passes",
        f"{rows['attention']['perf'] or 0:.4g} TFLOP/s",
        f"cuDNN's forward pass: {CUDNN_FORWARD_TFLOP_S}",
        None,
    )
    shapes = {
        "decode": {
            "like": "serve-8b-c128",
            "params": {"prompt_tokens": 32, "output_tokens": 2048 if ON_GPU else 17},
        },
        "prefill": {"like": "serve-8b-c1", "params": {"prompt_tokens": PREFILL_TOKENS, "output_tokens": 2}},
    }
    decode, prefill = run_result(*ONE_GPU, config={"benchmarks": shapes})["rows"]
    yield against("128 requests of 32 in and 2048 out", decode["perf"], 0.85 * VLLM_DECODE, "tokens/s")
    ttft = prefill["series"].get("ttft")
    yield against("Prefill", ttft and 1000 * PREFILL_TOKENS / ttft["mean"], 0.9 * VLLM_PREFILL, "tokens/s")
