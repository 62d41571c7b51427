"""What is refused before anything runs. `finish` checks that there is no traceback."""

import pytest

from tests.fakes.hardware import Sysroot, h100, nvml_env
from tests.support.cli import bench, run, write_config


def refused(done, code, *words):
    assert done.code == code, done.err
    assert done.out == ""
    assert not done.folder.exists()
    for word in words:
        assert word in done.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--select", "resnet5"], "Did you mean resnet50"),
        (["--config", "absent.yaml"], "Cannot read absent.yaml"),
        (["--duration", "nan"], "--duration must be"),
        (["--duration", "5", "--timeout", "4"], "--timeout bounds"),
        (["--gpus", "0"], "--gpus does not go with --device cpu"),
        (["--run-name", "../up"], "is not a run name"),
        (["--resume"], "no run to resume"),
    ],
)
def test_bad_usage(tmp_path, arguments, words):
    refused(run(tmp_path, *arguments), 2, words)


@pytest.mark.slow
@pytest.mark.parametrize("output", ["/proc/results", "file/results"])
def test_an_unwritable_output_folder(tmp_path, output):
    (tmp_path / "file").touch()
    refused(run(tmp_path, "--output", output), 3, f"Cannot write results to {output}")


@pytest.mark.slow
def test_wrong_workloads_and_params_are_all_named(tmp_path):
    (tmp_path / "broken.py").write_text("def run(:\n")
    (tmp_path / "empty.py").write_text("")
    config = write_config(
        tmp_path,
        good={},
        key={"params": {"widht": 3}},
        value={"params": {"at_step": "soon"}},
        broken={"workload": "broken.py"},
        empty={"workload": "empty.py"},
        absent={"workload": "no.such.module"},
    )
    refused(
        run(tmp_path, "--config", config),
        2,
        "key: params: widht: unknown key",
        "value: params: at_step: Input should be a valid integer",
        "SyntaxError",
        "has no function `run(config, ctx)`",
        "absent: cannot import no.such.module",
    )


@pytest.mark.slow
def test_nothing_can_run(tmp_path):
    (tmp_path / "needy.py").write_text("import not_installed_anywhere\n")
    config = write_config(tmp_path, needy={"workload": "needy.py"})
    done = run(tmp_path, "--config", config, "--select", "needy,tf32")
    refused(done, 3, "needs the Python module not_installed_anywhere", "tf32: the CPU has no TF32")


@pytest.mark.slow
def test_without_torch_it_says_what_to_install(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")
    env = {"PYTHONPATH": str(tmp_path)}
    refused(run(tmp_path, env=env), 3, "pip install '.[workloads]'")
    assert "resnet50" in bench(tmp_path, "list", env=env).out
    assert "Problem: PyTorch is not installed" in bench(tmp_path, "info", env=env).out


@pytest.mark.slow
def test_auto_never_takes_the_cpu_in_an_image(tmp_path):
    env = Sysroot(tmp_path / "root").env | nvml_env([]) | {"BENCH_IMAGE": "cuda", "CUDA_VISIBLE_DEVICES": ""}
    refused(bench(tmp_path, "run", "--select", "fp32", "--output", "results", env=env), 3, "--gpus all")


@pytest.mark.slow
def test_auto_never_takes_the_cpu_beside_a_gpu_that_torch_cannot_use(tmp_path):
    env = Sysroot(tmp_path / "root").env | nvml_env([h100(0)], driver="550.54.15")
    refused(bench(tmp_path, "run", "--select", "fp32", env=env), 3, "550.54.15, is too old", "580 or later")


@pytest.mark.slow
def test_a_check_that_is_killed_from_outside_is_no_fault_of_the_file(tmp_path):
    (tmp_path / "killed.py").write_text("import os, signal\nos.kill(os.getpid(), signal.SIGKILL)\n")
    config = write_config(tmp_path, killed={"workload": "killed.py"})
    refused(run(tmp_path, "--config", config), 3, "killed by SIGKILL")
