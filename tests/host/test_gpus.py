"""GPU requests as a real engine receives them, and its real refusals."""

import os
import shutil

import pytest

from tests.support.engines import IMAGE

pytestmark = pytest.mark.container

UUID = "GPU-ab00c0de-8ff3-c2dc-3b0d-fafd804516ae"
SHOW = "--env=SCRIPT=echo $NVIDIA_VISIBLE_DEVICES"


@pytest.mark.parametrize(
    ("options", "visible"),
    [([], "all"), (["--gpus=2"], "0,1"), ([f"--gpus=device=3,{UUID}"], f"3,{UUID}"), (["--vendor=cpu"], "")],
)
def test_an_nvidia_request_arrives_in_the_right_form(equipped, environment, machine, host, options, visible):
    environment["DOCKER_HOST"] = equipped.url
    machine.nvidia_card()
    done = host("run", *options, SHOW)
    assert (done.code, done.stdout) == (0, f"{visible}\n")


def test_amd_and_infiniband_nodes_arrive_with_the_groups_of_the_engines_host(remote, host):
    shown = "id -G; echo $ROCR_VISIBLE_DEVICES;"
    shown += "for n in /dev/kfd /dev/dri/* /dev/inf*/*; do cat $n && echo $n; done"
    options = ["--vendor=rocm", "--image", IMAGE, "--hosts", remote.url]
    done = host("run", *options, "--gpus=device=1", f"--env=SCRIPT={shown}")
    groups, visible, *nodes = done.stdout.splitlines()
    assert (set(groups.split()), visible) == ({"0", "44", "107", "993"}, "1")
    names = ["kfd", "dri/renderD228", "dri/renderD229", "infiniband/rdma_cm", "infiniband/uverbs0"]
    assert nodes == [f"/dev/{name}" for name in names]
    assert host("run", *options, "--gpus=3").refused(2, "GPU 2")


@pytest.mark.skipif(
    bool(shutil.which("nvidia-container-runtime-hook")), reason="this machine has the toolkit"
)
@pytest.mark.parametrize("command", ["run", "doctor"])
def test_no_nvidia_toolkit(engine, machine, host, command):
    machine.nvidia_card()
    assert host(command).refused(
        3, "NVIDIA Container Toolkit is not set up. Install nvidia-container-toolkit"
    )
    assert engine.is_empty()


@pytest.mark.skipif(os.access("/dev/kfd", os.F_OK), reason="this machine has /dev/kfd")
@pytest.mark.parametrize("seen_by_the_survey", [False, True])
def test_no_kfd(engine, machine, host, seen_by_the_survey):
    machine.amd_card(passed_in=seen_by_the_survey)
    assert host("run", "--image", IMAGE).refused(3, "has no /dev/kfd", "Install amdgpu")
    assert engine.is_empty()


def test_with_no_gpu_the_cpu_is_not_timed_by_accident(engine, host):
    assert host("run").refused(3, "No NVIDIA or AMD GPU", "--vendor cpu")
    assert host("run", "--", "list").code == 0


def test_the_image_follows_the_driver(equipped, environment, machine, host):
    environment["DOCKER_HOST"] = equipped.url
    machine.nvidia_card(driver="550.54.15")
    assert host("run").refused(3, "make image VARIANT=cuda12")
    equipped.build_stand_in("elsewhere/bench:older", "cuda12")
    assert "Starting elsewhere/bench:older" in host("run").stderr


def test_gpus_that_an_earlier_run_still_holds_are_not_measured(equipped, environment, host, orphan):
    environment["DOCKER_HOST"] = equipped.url
    orphan(equipped, "--vendor=cuda", "--gpus=device=1")
    for gpus in ("all", "2"):
        assert host("run", "--vendor=cuda", "--gpus", gpus).refused(3, "still measuring")
    assert host("run", "--vendor=cuda", "--gpus=device=0").code == 0


def test_doctor_passes_a_host_that_is_ready(equipped, environment, machine, host):
    environment["DOCKER_HOST"] = equipped.url
    machine.nvidia_card(driver="580.65.06")
    done = host("doctor")
    assert done.code == 0
    assert "1 NVIDIA, driver 580.65.06" in done.stdout
    assert "starts with the GPUs" in done.stdout
    assert equipped.is_empty()
