"""Pushes to a real registry on loopback, and pulls from it."""

import os
import subprocess

import pytest

from tests.support.engines import IMAGE, ROOT

pytestmark = pytest.mark.container


def push(engine, registry):
    command = ["make", "push", f"REGISTRY={registry}/team", f"DOCKER=docker --host {engine.url}"]
    subprocess.run(command, cwd=ROOT, check=True)
    return f"{registry}/team/{IMAGE}"


def test_push_pull_run_and_clean_leave_a_strangers_things_alone(engine, equipped, registry, host, result):
    equipped.build_stand_in(filling=os.urandom(1_000_000))
    reference = push(equipped, registry)
    (digest,) = equipped.api.inspect_image(reference)["RepoDigests"]
    engine.api.remove_image(IMAGE)
    theirs = engine.build("theirs/bench:latest", 'FROM scratch\nCOPY file /\nCMD ["x"]', {"file": b"theirs"})
    engine.api.create_container(theirs, name="bench-theirs")
    engine.api.create_volume("bench-theirs")

    pulled = host("pull", "--registry", f"{registry}/team", "--vendor", "cuda")
    assert pulled.code == 0
    assert "Pull complete" in pulled.stderr
    assert digest in pulled.stdout
    assert host("run", "--vendor=cpu", "--env=SCRIPT=save $BENCH_IMAGE_DIGEST").code == 0
    assert result() == digest

    cleaned = host("clean", "--images", "--force")
    assert cleaned.code == 0
    assert cleaned.stdout.splitlines()[-1].endswith(" MB.")
    assert engine.tags() == {"theirs/bench:latest"}
    assert [container["Names"] for container in engine.containers()] == [["/bench-theirs"]]
    assert engine.volumes() == ["bench-theirs"]


def test_run_pulls_from_the_named_registry_onto_a_host_with_no_image(
    engine, equipped, remote, registry, host
):
    push(engine, registry)
    equipped.api.remove_image(IMAGE)
    options = ["--hosts", remote.url, "--registry", f"{registry}/team"]
    assert host("run", *options).refused(3, "Name them with --vendor")
    done = host("run", *options, "--vendor=cuda", "--env=SCRIPT=ls /dev/infiniband")
    assert (done.code, done.stdout.split()) == (0, ["rdma_cm", "uverbs0"])


def test_an_error_inside_the_stream_fails_though_an_old_image_has_the_tag(
    engine, equipped, registry, host, tmp_path
):
    equipped.build_stand_in(filling=os.urandom(1000))
    reference = push(equipped, registry)
    engine.api.tag(IMAGE, reference)
    layer = max((tmp_path / "registry").rglob("data"), key=lambda path: path.stat().st_size)
    layer.write_bytes(bytes(layer.stat().st_size))
    done = host("pull", "--image", reference)
    assert done.refused(3, "Pulling from", "verification failed")
    assert "Pulled" not in done.said


@pytest.mark.parametrize("command", ["pull", "run"])
def test_an_unknown_tag(engine, registry, environment, host, command):
    push(engine, registry)
    environment["BENCH_REGISTRY"] = f"{registry}/team"
    done = host(command, "--vendor=cuda", "--tag", "9.9.9")
    assert done.refused(3, f"The registry has no {registry}/team/bench:9.9.9-cuda. Name a tag")
    assert engine.is_empty()


def test_a_missing_image_with_no_registry_is_not_pulled(engine, host):
    done = host("run", "--vendor=cpu", "--image", "bench")
    assert done.refused(3, "make image", "--registry")
    assert "Pulling" not in done.said
