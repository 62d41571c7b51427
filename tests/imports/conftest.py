import pytest

from appliance.results.imports.load import read_runs


@pytest.fixture
def read(tmp_path):
    def read_text(text, name="pasted.txt", encoding="utf-8", newline="\n"):
        (tmp_path / name).write_bytes(text.replace("\n", newline).encode(encoding))
        return [run.result for run in read_runs(tmp_path / name)]

    return read_text


@pytest.fixture(params=[("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-16", "\r\n"), ("utf-16-be", "\n\n")])
def saved_as(request):
    """The ways in which editors save text."""
    return dict(zip(("encoding", "newline"), request.param, strict=True))
