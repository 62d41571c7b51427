"""The serving loop: its tokens, its figures, and that its decode step can be captured."""

import itertools
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from appliance.worker import device, graphs
from appliance.worker.observations import Observations
from appliance.worker.precision import Precision
from appliance.workload import Context, WrongResultError
from benchmarks.llm import cache, serve, server
from tests.support.cli import BRIEF, run, write_config
from tests.workloads.replay import recorded
from tests.workloads.rows import CATALOG, running

CPU = torch.device("cpu")
PROMPT, ITERATIONS = 6, 5


def context(precision="fp32"):
    return Context(device=CPU, batch_size=1, precision=Precision(precision, CPU), scratch=Path())


def model_of(name, precision="fp32"):
    return serve.build(serve.Config(model=name, compile=False), context(precision))


def served(model, slots, requests, kernel="masked"):
    """The prompt and the tokens of each request that the loop has finished."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cache, "choose_kernel", lambda *_, **__: kernel)
        engine, in_slot, started = server.Server(context(), model, slots, PROMPT, PROMPT + ITERATIONS), {}, []
    prefill, decode = engine.prefill, engine.decode

    def watched_prefill(slot, prompt):
        prefill(slot, prompt)
        in_slot[slot] = [int(engine.tokens[slot])]
        started.append((prompt, in_slot[slot]))

    def watched_decode():
        decode()
        for slot, tokens in in_slot.items():
            tokens.append(int(engine.tokens[slot]))

    engine.prefill, engine.decode = watched_prefill, watched_decode
    steps = serve.turnovers(context(), engine, torch.randint(256, (7, PROMPT)), ITERATIONS)
    list(itertools.islice(steps, requests + slots))
    return started[:requests]


def decoded_alone(model, prompt):
    text = prompt
    for _ in range(1 + ITERATIONS):
        positions = torch.arange(len(text))[None]
        logits = model.logits(model.states(text[None], positions)[:, -1])
        text = torch.cat([text, logits.argmax(-1)])
    return text[PROMPT:].tolist()


def make_the_groups_alike(experts):
    """A token's place in the batch picks its group of experts. With this, that changes no value."""
    for weight in (experts.router.weight, experts.gate_up, experts.down):
        groups = weight.unflatten(0, (-1, experts.active))
        groups[1:] = groups[:1]


def varlen_by_the_manual(
    query, key, value, query_starts, key_starts, most_queries, most_keys, *, enable_gqa, seqused_k
):
    """What torch documents for a kernel that only GPUs have."""
    assert enable_gqa and most_queries == 1 and query_starts.tolist() == list(range(len(query) + 1))
    assert {one.dtype for one in (query_starts, key_starts, seqused_k)} == {
        torch.int32
    } and seqused_k.max() <= most_keys
    attended = []
    for own, start, used in zip(query, key_starts, seqused_k, strict=False):
        keys, values = (one[start : start + used].transpose(0, 1) for one in (key, value))
        attended.append(
            torch.nn.functional.scaled_dot_product_attention(own[:, None], keys, values, enable_gqa=True)
        )
    return torch.stack(attended)[:, :, 0]


@pytest.mark.slow
@pytest.mark.parametrize("slots", [1, 2, 3, 8])
@pytest.mark.parametrize("name", ["dense-tiny", "moe-tiny"])
@pytest.mark.parametrize("how", ["plainly", "replayed", "by length"])
def test_each_request_gets_the_tokens_that_it_would_get_alone(name, slots, how, monkeypatch):
    if how == "replayed":
        monkeypatch.setattr(server, "captured", recorded)
    if how == "by length":
        monkeypatch.setattr("torch.nn.attention.varlen.varlen_attn", varlen_by_the_manual)
    model = model_of(name)
    for parameter in model.parameters():  # large enough that the past decides each token
        parameter.normal_(1 if parameter.dim() == 1 else 0, 0.3)
    for block in model.blocks if model.shape.experts else ():
        make_the_groups_alike(block.feed)
    requests = served(model, slots, 2 * slots + 1, "varlen" if how == "by length" else "masked")
    assert [tokens for _, tokens in requests] == [decoded_alone(model, prompt) for prompt, _ in requests]


@pytest.mark.slow
def test_the_fp8_step_replays_too(monkeypatch):
    model, answers = model_of("dense-tiny", "fp8"), []
    for capture in (graphs.captured, recorded):
        monkeypatch.setattr(server, "captured", capture)
        torch.manual_seed(1)
        answers.append([tokens for *_, tokens in served(model, 3, 7)])
    assert answers[0] == answers[1]


def test_the_replay_shows_state_that_a_graph_would_freeze():
    state = SimpleNamespace(count=torch.zeros(()))

    def replaces_its_tensor():
        state.count = state.count + 1
        return state.count

    replay = recorded(None, replaces_its_tensor)
    assert [int(replay()) for _ in range(3)] == [1, 1, 1]
    with pytest.raises(AssertionError, match="on the host"):
        recorded(None, lambda: state.count.item())


@pytest.mark.parametrize(
    ("slots", "ttft_ms", "tpot_ms", "per_s"),
    [
        # A prefill takes 30 ms, and each of a request's 8 iterations 10 ms.
        (1, [30, 30], 10, 9 / 0.11),
        # The other three requests' prefills fall among them: (80 + 90) / 8.
        (4, [30, 30], 21.25, 36 / 0.2),
        # Two requests end together, and one waits for the other's prefill: (80 + 14.5 x 30) / 8.
        (16, [45, 60], 64.375, 144 / 0.56),
    ],
)
def test_the_figures_of_a_worked_example(slots, ttft_ms, tpot_ms, per_s, monkeypatch):
    clock, ctx = SimpleNamespace(s=0.0), context()

    def taking(seconds):
        return lambda *_: setattr(clock, "s", clock.s + seconds)

    monkeypatch.setattr(device, "time", SimpleNamespace(perf_counter=lambda: clock.s))
    engine = server.Server(ctx, model_of("dense-tiny"), slots, 8, 16)
    engine.prefill, engine.decode = taking(0.03), taking(0.01)
    steps = serve.turnovers(ctx, engine, torch.zeros(1, 8), 8)
    list(itertools.islice(steps, slots))
    start_s, timed, observations = clock.s, list(itertools.islice(steps, 2 * slots)), Observations(ctx.record)
    for name in ("ttft", "tpot"):
        ctx.note_series(name, "ms")
    for step in timed:
        observations.add(step.observations)
    ttft, tpot = observations.histograms().values()
    assert [ttft.total / len(timed), ttft.max] == pytest.approx(ttft_ms)
    assert tpot.total / len(timed) == pytest.approx(tpot_ms)
    assert sum(step.items for step in timed) / (clock.s - start_s) == pytest.approx(per_s)


def test_a_captured_step_that_differs_is_a_wrong_result():
    engine = server.Server(context(), model_of("dense-tiny"), 3, 4, 8)
    engine.check()
    decode = engine.decode
    engine.decode = lambda: decode() * torch.tensor([[1], [1.1], [torch.nan]])
    with pytest.raises(WrongResultError, match="2 of 3 requests"):
        engine.check()


@pytest.mark.nightly
def test_the_bytes_of_a_token_and_of_a_requests_cache(tmp_path):
    with running(
        "serve-8b-c32",
        tmp_path,
        size="full",
        device="meta",
        params={"output_tokens": 1024, "prompt_tokens": 1024},
    ) as (ctx, steps):
        next(steps)
    # 15.01 GB of weights for 32 tokens, and 1536 tokens of 128 KiB for each; then the prefill's share.
    assert ctx.record.rates["memory_gb_s"][1] == pytest.approx(15.01 / 32 + 0.2013 + 15.01 / 1024, rel=0.002)
    for entry in (entry for entry in CATALOG.entries.values() if "serving" in entry.tags):
        tokens = entry.params["prompt_tokens"] + entry.params["output_tokens"]
        assert entry.bytes_per_item == 2 * tokens * serve.SHAPES[entry.params["model"]].cache_values_per_token


@pytest.mark.slow
def test_two_tensor_parallel_ranks_give_the_tokens_of_one(tmp_path):
    split = {
        "workload": str(Path(__file__).with_name("split_server.py")),
        "plan": "all",
        "strategy": "tensor",
    }
    done = run(tmp_path, "--workers", 2, "--config", write_config(tmp_path, BRIEF, split=split))
    assert (done.code, done.rows["split"]["device_count"]) == (0, 2), done.err
