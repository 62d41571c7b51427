import pytest

from appliance.catalog.yaml_file import read_yaml
from appliance.errors import UsageError


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[" * 500_000, "nested more than 32"),
        ("[" + "1," * 200_000 + "]", "more than 100,000 values"),
        (f"a: &a {'x' * 20_000}\nb: [{'*a,' * 1000}]", "16 MiB of text once aliases are expanded"),
        ("#" * 2_000_000, "larger than 1024 KiB"),
    ],
    ids=range(4),
)
def test_beyond_a_limit(tmp_path, text, words):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(UsageError, match=words):
        read_yaml(tmp_path / "config.yaml")
