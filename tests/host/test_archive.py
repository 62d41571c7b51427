import tarfile

import pytest

from appliance.errors import NotReadyError
from appliance.host import archive
from tests.support.engines import tar_of


def special(kind, target=""):
    member = tarfile.TarInfo()
    member.type, member.linkname = kind, target
    return member


def in_pieces(data):
    return [data[start : start + 700] for start in range(0, len(data), 700)]


def test_links_devices_and_ways_out_are_refused_and_the_rest_is_written(tmp_path):
    folder = tmp_path / "a" / "b"
    folder.mkdir(parents=True)
    bad = {
        "results/link": special(tarfile.SYMTYPE, str(tmp_path)),
        "results/hard": special(tarfile.LNKTYPE, "results/run/file"),
        "results/device": special(tarfile.CHRTYPE),
        "results/../out": b"x",
        "results/run/../../../out": b"x",
        f"{tmp_path}/out": b"x",
        "other/file": b"x",
    }
    good = {"results/run/file": b"data" * 1000, "results/link/after": b"inside"}
    assert archive.unpack(in_pieces(tar_of(bad | good)), "results", folder) == list(bad)
    files = [path for path in tmp_path.rglob("*") if not path.is_dir()]
    assert {f"results/{path.relative_to(folder)}": path.read_bytes() for path in files} == good
    assert not any(path.stat().st_mode & 0o111 for path in files)


@pytest.mark.parametrize("length", [0, 100, 512, 600, 1024, 1100, 2048])
def test_an_archive_cut_anywhere_is_not_taken_for_whole(tmp_path, length):
    data = tar_of({"results/a": b"a" * 512, "results/b": b"b" * 512})
    with pytest.raises(NotReadyError, match="cut-off"):
        archive.unpack(in_pieces(data[:length]), "results", tmp_path)


def test_a_damaged_header_is_not_taken_for_the_end(tmp_path):
    data = bytearray(tar_of({"results/a": b"a" * 512, "results/b": b"b" * 512}))
    data[1024] ^= 1
    with pytest.raises(NotReadyError, match="damaged"):
        archive.unpack([bytes(data)], "results", tmp_path)


def test_the_size_is_capped(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_BYTES", 1000)
    with pytest.raises(NotReadyError, match="The results pass"):
        archive.unpack([tar_of({"results/a": bytes(600), "results/b": bytes(600)})], "results", tmp_path)
    assert not (tmp_path / "b").exists()
