import pytest

from appliance.catalog.load import load_catalog
from appliance.runner.preloads import FOR_MODELS, FOR_TRAINING, preloads_for
from tests.support.cli import write_config

CATALOG = load_catalog()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["fp32", "all-reduce"], ()),
        (["fp32", "burn-replay"], FOR_TRAINING),
        (["resnet50", "burn-replay"], FOR_MODELS),
    ],
)
def test_built_in_rows(names, expected):
    assert preloads_for(CATALOG.benchmark(name, "full") for name in names) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [("import torch", ()), ("from torch import optim", FOR_TRAINING), ("import timm", FOR_MODELS)],
)
def test_a_users_workload(tmp_path, source, expected):
    (tmp_path / "mine.py").write_text(source)
    catalog = load_catalog(write_config(tmp_path, mine={"workload": "mine.py"}))
    assert preloads_for([catalog.benchmark("mine", "full")]) == expected
