"""One request, the address, the search and the arithmetic, with no client process."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from appliance.cli.endpoint import read_concurrency, read_rates
from appliance.errors import NotReadyError, UsageError
from appliance.host.arguments import Arguments
from appliance.host.environment import container_variables
from appliance.judge.comparability import mismatch
from appliance.judge.compare_row import compare_row
from appliance.judge.serving import LOOSE, LatencyLimits, meets
from appliance.results.figures import fill_row
from appliance.results.requests import endpoint_row
from appliance.runner.endpoint.address import read_address
from appliance.runner.endpoint.launch import LagReading, Load, LoadRecord
from appliance.runner.endpoint.probe import find_prompting
from appliance.runner.endpoint.search import MAX_CONCURRENCY, highest_within_limits
from appliance.runner.endpoint.stream import Exchange, Prompting, ask, open_session
from appliance.runner.endpoint.traces import traces_of
from appliance.runner.signals import Signals
from tests.fakes.model_server import Script, serving
from tests.fakes.results import result


def asked(script, path="/v1/completions", silence_s=5):
    async def one(url):
        async with open_session("", silence_s) as session:
            return await ask(session, Prompting(url + path, "scripted", 10), 9, time.monotonic())

    with serving(script) as url:
        return asyncio.run(one(url))


@pytest.mark.parametrize("path", ["/v1/completions", "/v1/chat/completions"])
def test_tokens_come_from_usage_and_the_first_chunk_with_text_is_timed(path):
    found = asked(Script(ttft_s=0.05, tokens_in_a_chunk=4), path)
    assert (found.error, found.input_tokens, found.output_tokens) == (None, 29, 9)
    assert found.due_s + 0.05 <= found.first_s <= found.last_s


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("429", "http-429"),
        ("500", "http-500"),
        ("hang", "timeout"),
        ("stall", "timeout"),
        ("cut", "cut-stream"),
        ("stop", "cut-stream"),
        ("error", "stream-error"),
        ("garbage", "bad-stream"),
        ("no-usage", "no-usage"),
    ],
)
def test_each_failure_has_its_kind(fault, kind):
    assert asked(Script(fault=fault), silence_s=0.1 if kind == "timeout" else 5).error == kind


def test_only_the_first_dropped_connection_is_taken_for_a_stale_one():
    async def errors(url):
        prompting = Prompting(f"{url}/v1/completions", "scripted", 10)
        async with open_session("", 5) as session:
            return [(await ask(session, prompting, 2, time.monotonic())).error for _ in range(5)]

    with serving(Script(ttft_s=0, fault="drop", fault_every=2)) as url:
        found = asyncio.run(errors(url))
    assert found == [None, None, "cut-stream", None, "cut-stream"]


def probed(script, model=None, key="", input_tokens=501):
    with serving(script) as url:
        return find_prompting(read_address(url), key, model, input_tokens, 5, Signals())


def test_the_probe_finds_a_way_to_ask_and_the_length_of_a_prompt():
    found = probed(Script(chat_only=True, refuses_ignore_eos=True))
    assert (found.url[-20:], found.ignore_eos, found.model) == ("/v1/chat/completions", False, "scripted")
    assert 7 + 2 * (found.words + 1) == 501


def test_one_of_several_models_must_be_named():
    script = Script(models=("big", "small"))
    assert probed(script, "small").model == "small"
    for name, words in ((None, "Choose one with --model"), ("smal", "Did you mean small")):
        with pytest.raises(UsageError, match=words):
            probed(script, name)


@pytest.mark.slow
@pytest.mark.parametrize("model", [None, "scripted"])
def test_a_wrong_key_is_named_and_no_redirect_is_followed(model):
    with pytest.raises(NotReadyError, match=r"401.*BENCH_ENDPOINT_KEY"):
        probed(Script(key="right"), model, "wrong")
    elsewhere = Script()
    with serving(elsewhere) as url, pytest.raises(NotReadyError, match="redirect"):
        probed(Script(redirect_to=url), model, "a-key")
    assert elsewhere.keys == []


@pytest.mark.parametrize("url", ["h:8", " http://h:8/ ", "http://h:8/v1/", "http://h:8/v1/chat/completions"])
def test_an_address_is_read_as_people_type_it(url):
    assert read_address(url).base == "http://h:8/v1"


@pytest.mark.parametrize(
    "url", ["http://me:hunter2@h", "http://h/?k=hunter2", "ftp://hunter2", "h:hunter2", ""]
)
def test_a_bad_address_is_refused_and_not_repeated(url):
    with pytest.raises(UsageError) as raised:
        read_address(url)
    assert "hunter2" not in str(raised.value)


def test_a_token_in_the_path_is_not_shown():
    assert read_address("https://h/f00d5eed0ddba11ca11ab1e/v1").shown == "https://h/***/v1"


def test_loads_are_read_as_people_type_them():
    assert (read_concurrency(["1, 8,", "8 64"]), read_rates(["0.5,2"])) == ([1, 8, 64], [0.5, 2])
    for word in ("0", "1.5", "many", "", "nan", "1e9"):
        with pytest.raises(UsageError, match="--concurrency"):
            read_concurrency([word])


@pytest.mark.parametrize(("most", "found"), [(0, None), (1, 1), (5, 5), (100, 96), (10**6, MAX_CONCURRENCY)])
def test_the_search_comes_within_an_eighth(most, found):
    assert highest_within_limits(lambda users: users <= most) == found


def answer(due_s, ttft_s=0.1, tokens=10):
    return Exchange(due_s, due_s + ttft_s, due_s + 1, due_s + 1, 100, tokens)


def measured(exchanges, limits=LOOSE, lags=(), loads=(Load(1),), load=Load(1)):  # noqa: B008
    record = LoadRecord(0, 1.5, 11.5, exchanges, list(lags))
    plan = SimpleNamespace(limits=limits, loads=loads, options=SimpleNamespace(gpus=None))
    row = endpoint_row(*load, {"model": "m", "input_tokens": 100, "output_tokens": 10})
    return fill_row(row, traces_of(record, plan, load, 0, {}), str)


def test_a_worked_example():
    """An answer of 10 tokens each second. Every second one has its first token too late."""
    row = measured([answer(n, 0.1 + 0.45 * (n % 2)) for n in range(12)], LatencyLimits(500, 200))
    assert (row.status, row.perf, row.findings) == ("ok", pytest.approx(10), [])
    assert {name: one.value for name, one in row.metrics.items()} == pytest.approx(
        {"goodput": 5, "requests_per_s": 1, "errors": 0}
    )
    assert (row.series["ttft"].mean, row.series["tpot"].mean) == pytest.approx((325, 75))


def test_failed_requests_fail_a_row_and_put_a_step_of_a_search_beyond_the_limits():
    exchanges = [*map(answer, range(12)), Exchange(3, error="http-429", detail="busy")]
    row, step = measured(exchanges), measured(exchanges, loads=(), load=Load(2))
    assert (row.status, row.reason) == ("failed", "1 of 13 requests failed: 1 with http-429 (busy)")
    assert row.perf == pytest.approx(10)
    assert (step.status, step.has_finding("failed-requests"), meets(step, LOOSE)) == ("ok", True, False)


def test_a_step_that_another_search_did_not_take_is_no_regression():
    exchanges = [*map(answer, range(12))]
    rows = measured(exchanges, loads=(), load=Load(3)), measured(exchanges, load=Load(3))
    assert [compare_row(row, None, result(row), result(), 2).worse for row in rows] == [False, True]


def test_short_answers_are_named_and_do_not_compare():
    whole, short = (measured([answer(n, tokens=tokens) for n in range(12)]) for tokens in (10, 5))
    assert short.has_finding("other-lengths")
    assert mismatch(whole, short, result(whole), result(short)) == "output tokens 10 against 5"


def test_a_client_that_lags_says_so():
    assert measured([*map(answer, range(12))], lags=[LagReading(2, 0.05, 1)]).has_finding("client-bound")


def test_bench_host_passes_the_key_in_privately(monkeypatch):
    monkeypatch.setenv("BENCH_ENDPOINT_KEY", "made-up")
    found = [
        container_variables([], Arguments(words), {}) for words in (("run", "--endpoint", "h"), ("run",))
    ]
    assert found == [({"BENCH_ENDPOINT_KEY": "made-up"}, {"BENCH_ENDPOINT_KEY"}), ({}, set())]
