"""The inference and scaling rows, seen from inside their models."""

import re

import pytest
import torch

from tests.workloads import probes
from tests.workloads.rows import CATALOG, running

NAMED = [name for name in CATALOG.suites["inference"] if name.startswith("infer-")]


def fed_shapes(name, tmp_path, monkeypatch, steps=2, **options):
    models, shapes = probes.collect_models(monkeypatch, name), []
    with running(name, tmp_path, precision="fp32", **options) as (ctx, run):
        next(run)
        models[0].register_forward_pre_hook(
            lambda _, args, named: shapes.append(tuple((args or [named["input_ids"]])[0].shape)),
            with_kwargs=True,
        )
        return [next(run).items for _ in range(steps)], shapes, ctx


def test_the_suite_has_phoronixs_rows():
    models, batches = ("resnet50", "resnet152", "efficientnet_v2_l"), (1, 16, 32, 64, 256, 512)
    assert [f"infer-{model}-b{batch}" for model in models for batch in batches] == NAMED


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "size"),
    [*((name, "tiny") for name in NAMED), *((name, "full") for name in NAMED if name.endswith("-b512"))],
)
def test_the_model_is_fed_the_batch_in_the_rows_name(name, size, tmp_path, monkeypatch):
    batch = int(re.search(r"-b(\d+)$", name)[1])
    if size == "full":  # no data is needed on `meta`
        monkeypatch.setattr(torch, "randn", lambda *shape: torch.empty(shape, device="meta"))
    where = {"size": size, "device": "meta" if size == "full" else "cpu"}
    items, shapes, ctx = fed_shapes(name, tmp_path, monkeypatch, steps=1, **where)
    side = 224 if size == "full" else 16
    assert (items, shapes) == ([1], [(batch, 3, side, side)])
    assert ctx.record.rates == {"items_per_s": ("images/s", batch)}


@pytest.mark.parametrize(("name", "batch"), [("llm-prefill", 1), ("llm-prefill-b32", 32)])
def test_prefill_reads_whole_prompts(name, batch, tmp_path, monkeypatch):
    assert fed_shapes(name, tmp_path, monkeypatch)[:2] == ([16 * batch] * 2, [(batch, 16)] * 2)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "batch"), [("llm-decode", 1), ("llm-decode-b32", 32)])
def test_decode_adds_one_token_to_a_context_that_does_not_grow(name, batch, tmp_path, monkeypatch):
    assert fed_shapes(name, tmp_path, monkeypatch)[:2] == ([batch] * 2, [(batch, 1)] * 2)
    with running(name, tmp_path, precision="fp32") as (_, steps):
        next(steps)
        work = []
        for _ in range(3):
            with probes.counting() as counted:
                next(steps)
            work.append(counted.total)
    assert len(set(work)) == 1


@pytest.mark.slow
def test_activations_neither_vanish_nor_explode(tmp_path, monkeypatch):
    name, seen = "infer-efficientnet_v2_l-b16", []
    models = probes.collect_models(monkeypatch, name)
    with running(name, tmp_path, params={"image_size": 64}) as (_, steps):
        next(steps)
        models[0].classifier.register_forward_pre_hook(lambda _, args: seen.append(float(args[0].std())))
        next(steps)
    assert 1e-2 < seen[0] < 1e2
