"""`bench-host run` on a real engine."""

import json
import os
import shlex
import signal
import socket
import subprocess

import pytest

from tests.fakes.machines import Machine, h100s
from tests.support.engines import IMAGE, need, private_engine

pytestmark = pytest.mark.container

ON_CPU = ["run", "--vendor", "cpu"]
ODD = ["two words", "it's", '"; $(id) `id` *', "", "ü\\"]


def script(text):
    return f"--env=SCRIPT={text}"


@pytest.mark.parametrize("code", [0, 1, 4])
def test_the_exit_code_and_the_results_come_back_and_nothing_stays(engine, host, here, result, code):
    done = host(*ON_CPU, script(f"save made; exit {code}"))
    assert done.code == code
    assert result() == "made"
    assert list((here / "results").iterdir()) == [here / "results/trial"]
    assert engine.is_empty()


def test_the_two_streams_stay_apart_and_whole(engine, host):
    lines = "i=0; while [ $i -lt 5000 ]; do echo $i; i=$((i+1)); done; echo aside >&2; printf unfinished"
    done = host(*ON_CPU, script(lines))
    assert done.stdout == "".join(f"{number}\n" for number in range(5000)) + "unfinished"
    assert done.stderr.count("aside\n") == 1


def test_arguments_and_variables_arrive_as_text(engine, host, environment):
    environment["NCCL_DEBUG"] = "INFO"
    shown = script('printf "%s\\n" "$@" "$NCCL_DEBUG" "$ODD" "$BENCH_HOSTNAME" "$BENCH_IMAGE_DIGEST"')
    done = host(*ON_CPU, shown, "--env", "NCCL_DEBUG", "--env", f"ODD=a={ODD[2]}", "--", "list", *ODD)
    known = [socket.gethostname(), engine.api.inspect_image(IMAGE)["Id"]]
    assert done.stdout.splitlines() == ["list", *ODD, "INFO", f"a={ODD[2]}", *known]


def test_the_container_is_confined_but_has_shared_memory(engine, orphan):
    details = engine.api.inspect_container(orphan(engine)["Id"])
    settings = details["HostConfig"]
    assert details["Config"]["Cmd"] == ["run", "--device", "cpu"]
    assert (settings["Privileged"], settings["NetworkMode"], settings["AutoRemove"]) == (False, "none", False)
    assert not settings["CapAdd"]
    assert [mount["Type"] for mount in details["Mounts"]] == ["volume"]
    assert settings["ShmSize"] == pytest.approx(engine.api.info()["MemTotal"] / 2, abs=1 << 20)


def test_memory_is_locked_exactly_where_the_engine_allows_it(engine, host):
    plain = ["docker", "--host", engine.url, "run", "--rm", "--ulimit", "memlock=-1", IMAGE]
    allowed = subprocess.run(plain, capture_output=True).returncode == 0
    done = host(*ON_CPU, script("ulimit -l"))
    assert done.code == 0
    assert (done.stdout == "unlimited\n") == allowed


def test_under_sudo_the_files_are_the_callers(engine, host, here, environment):
    environment |= {"SUDO_UID": "54321", "SUDO_GID": "54320"}
    assert host(*ON_CPU, "--output", "a/b").code == 0
    paths = list(here.rglob("*"))
    assert here / "a/b/trial/result.json" in paths
    assert {(path.stat().st_uid, path.stat().st_gid) for path in paths} == {(54321, 54320)}


@pytest.mark.parametrize(("number", "said"), [(signal.SIGINT, "interrupted"), (signal.SIGTERM, "terminated")])
def test_a_signal_is_passed_on_and_what_was_saved_comes_back(engine, begin, result, number, said):
    done = begin(*ON_CPU, script("stay")).saying("begun").signal(number).wait()
    assert done.code == 128 + number
    assert result() == said
    assert engine.is_empty()


def test_a_second_ctrl_c_kills_a_container_that_will_not_stop(engine, begin, result):
    helper = begin(*ON_CPU, script("save half; trap '' INT; echo begun; sleep 600")).saying("begun")
    assert helper.signal(signal.SIGINT).saying("Stopping").signal(signal.SIGINT).wait().code == 137
    assert result() == "half"
    assert engine.is_empty()


def test_a_closed_pipe_does_not_cost_the_results(engine, host, result):
    chatter = script("head -c 1000000 /dev/zero; save whole")
    host(*ON_CPU, chatter, wrapper=["sh", "-c", '"$@" 2>&1 | true', "sh"])
    assert result() == "whole"
    assert engine.is_empty()


def test_inputs_reach_another_machine_under_the_names_that_were_typed(remote, host, here, tmp_path):
    files = {"po.yaml": "spec", "a/run/result.json": "first", "b/run/result.json": "second", "../far": "far"}
    for name, text in files.items():
        (here / name).parent.mkdir(parents=True, exist_ok=True)
        (here / name).write_text(f"{text}\n")
    (here / "link").symlink_to(tmp_path / "far")
    inputs = [f"--input={name}" for name in ("po.yaml", "a/run", "b/run/", tmp_path / "far", "link")]
    words = ["report", "po.yaml", "a/run/result.json", "b/run/result.json", tmp_path / "far", "link"]
    done = host(*ON_CPU, "--hosts", remote.url, *inputs, script('shift; cat "$@"'), "--", *words)
    assert done.stdout.split() == ["spec", "first", "second", "far", "far"]


def test_a_report_comes_home_in_place_of_the_last(engine, host, here):
    (here / "page.html").write_text("old")
    assert host(*ON_CPU, script('echo new >"$4"'), "--", "report", "a", "--output", "page.html").code == 0
    assert {path.name: path.read_text() for path in here.iterdir()} == {"page.html": "new\n"}


def test_the_storage_folder_is_mounted_and_never_made(engine, host, here):
    disk = here / 'a, "disk"'
    assert host(*ON_CPU, "--", "--storage", disk).refused(3, f"{disk} is not a folder on")
    assert not disk.exists()
    disk.mkdir()
    assert host(*ON_CPU, script('echo data >"$3/file"'), "--", "--storage", disk).code == 0
    assert (disk / "file").read_text() == "data\n"
    assert host(*ON_CPU, "--", "--storage", disk / "file").refused(3, "is not a folder on")
    assert engine.is_empty()


def test_machines_that_share_the_output_keep_their_own_runs(engine, host, here):
    def on(name, text, *words):
        return host(*ON_CPU, "--input=made", f"--env=BENCH_HOSTNAME={name}", script(text), "--", *words)

    (here / "made").mkdir()
    for name in "ab":
        Machine(cards=h100s(1), host=name, rows=["bf16"]).write(here / "made" / name)
        assert on(name, "cp -r made/$BENCH_HOSTNAME /results/night", "--run-name=night").code == 0
    assert sorted(path.name for path in (here / "results").iterdir()) == ["night", "night-b"]
    assert on("b", "", "--run-name=night").refused(2, "night-b exists")
    assert on("a", "ls /results", "--resume").stdout == "night\n"
    resumed = on("b", "ls /results; echo $2", "--run-name=night", "--resume")
    assert resumed.stdout == "night-b\n--run-name=night-b\n"


def test_an_input_that_cannot_be_copied_leaves_nothing(engine, host, here):
    (here / "folder").mkdir()
    os.mkfifo(here / "folder/pipe")
    assert host(*ON_CPU, "--input", "folder").refused(2, "folder/pipe")
    assert engine.is_empty()


def test_a_run_is_resumed_in_place(engine, host, here, result):
    host(*ON_CPU, script("save first; echo kept >/results/trial/log"))
    going_on = script("cat /results/trial/result.json; save second; echo new >/results/trial/more")
    done = host(*ON_CPU, going_on, "--", "run", "--resume")
    assert json.loads(done.stdout) == {"said": "first"}
    assert result() == "second"
    assert sorted(path.name for path in (here / "results").rglob("*")) == [
        "log",
        "more",
        "result.json",
        "trial",
    ]


def test_runs_in_a_subfolder_stay_together_and_are_resumed_there(engine, host, here, result):
    within = ("--", "run", "--output", "/results/a/b")
    host(*ON_CPU, script("save other a/b/other"), *within)
    host(*ON_CPU, script("save first a/b/trial"), *within)
    done = host(
        *ON_CPU, script("cat /results/a/b/trial/result.json; save second a/b/trial"), *within, "--resume"
    )
    assert json.loads(done.stdout) == {"said": "first"}
    assert (result("a/b/other"), result("a/b/trial")) == ("other", "second")
    assert len(list(here.rglob("result.json"))) == 2


def test_a_resumed_run_that_changed_here_meanwhile_is_not_overwritten(engine, host, begin, here, result):
    host(*ON_CPU)
    helper = begin(*ON_CPU, script("stay; save second"), "--", "--resume").saying("begun")
    (here / "results/trial/result.json").write_text('{"said": "mine"}')
    engine.release(engine.containers()[0])
    assert helper.wait().code == 0
    assert (result(), result("trial-2")) == ("mine", "second")


def test_a_run_is_never_overwritten(engine, host, result):
    host(*ON_CPU, script("save first"))
    assert host(*ON_CPU, "--", "--run-name", "trial").refused(2, "never overwritten")
    assert host(*ON_CPU, "--", "--run-name", "other", "--resume").refused(2, "no run to resume")
    assert host(*ON_CPU, script("save second")).code == 0
    assert (result(), result("trial-2")) == ("first", "second")


def test_links_are_refused_and_the_volume_is_kept(engine, host, here, result):
    done = host(*ON_CPU, script("save made; ln -s /etc /results/trial/out; mkfifo /results/pipe"))
    assert done.refused(3, "results/trial/out", "results/pipe")
    assert result() == "made"
    assert (len(engine.volumes()), engine.containers()) == (1, [])
    assert host("collect").code == 3
    assert sorted(path.name for path in (here / "results").rglob("*")) == ["result.json", "trial"]


def test_a_full_disk_here_keeps_the_volume_for_collect(engine, host, here, small_disk):
    disk = small_disk("256k")
    done = host(*ON_CPU, "--output", disk, script("save made; head -c 1000000 /dev/zero >/results/trial/big"))
    assert done.refused(3, "No space left on device", "bench-host collect")
    assert (list(disk.iterdir()), engine.containers()) == ([], [])
    assert host("collect").code == 0
    assert (here / "results/trial/big").stat().st_size == 1_000_000
    assert engine.is_empty()


def test_a_full_disk_under_the_engine_is_named(host, here, environment, small_disk):
    with private_engine(small_disk("64m") / "engine") as engine:
        engine.build_stand_in()
        environment["DOCKER_HOST"] = engine.url
        with (here / "large").open("wb") as file:
            file.truncate(100 << 20)
        assert host(*ON_CPU, "--input", "large").refused(3, "is full. Free space")
        assert engine.is_empty()


def test_an_output_that_cannot_be_written_is_refused_before_the_run(engine, host, here):
    (here / "file").touch()
    done = host(*ON_CPU, "--output", "file/results")
    assert done.refused(3, "Cannot write results to file/results")
    assert "Starting" not in done.said


def test_no_permission_on_the_socket(engine, host, short_folder, environment):
    need("setpriv")
    path = short_folder / "forbidden.sock"
    environment["DOCKER_HOST"] = f"unix://{path}"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        path.chmod(0)
        done = host("doctor", wrapper=["setpriv", "--bounding-set=-dac_override"])
    assert done.refused(3, "may not open", "usermod -aG docker")


@pytest.mark.parametrize("options", [["--vendor=cuda", "--gpus=device=0,1"], ["--vendor=rocm", "--gpus=2"]])
def test_the_dry_run_line_makes_the_same_container(equipped, remote, host, orphan, options):
    options = [*options, "--hosts", remote.url, "--image", IMAGE, "--env", f"ODD={ODD[2]}\n,"]
    real = equipped.api.inspect_container(
        orphan(equipped, *options, script="stay", words=["run", *ODD])["Id"]
    )
    line = host("run", *options, script("stay"), "--dry-run", "--", "run", *ODD).stdout
    assert len(equipped.containers()) == len(equipped.volumes()) == 1
    assert shlex.split(line)[:4] == ["docker", "--host", remote.url, "run"]
    created = subprocess.check_output(["sh", "-c", line.replace(" run ", " create ", 1)], text=True)
    printed = equipped.api.inspect_container(created.strip())

    def essence(details):
        config, settings = details["Config"], details["HostConfig"]
        (mount,) = details["Mounts"]
        plain = "Privileged NetworkMode ShmSize AutoRemove GroupAdd Devices Ulimits".split()  # noqa: SIM905
        return {
            **{key: config[key] for key in ("Image", "Cmd", "Entrypoint", "WorkingDir")},
            **{key: settings[key] or None for key in plain},
            "added": [name.removeprefix("CAP_") for name in settings["CapAdd"]],
            "gpus": [
                (r["Count"], r["DeviceIDs"], r["Capabilities"]) for r in settings["DeviceRequests"] or []
            ],
            "variables": sorted(config["Env"]),
            "labels": (
                sorted(config["Labels"]),
                sorted(equipped.api.inspect_volume(mount["Name"])["Labels"]),
            ),
            "results": mount["Destination"],
        }

    assert essence(printed) == essence(real)


def test_the_dry_run_line_runs_with_its_inputs_and_collect_finds_its_results(engine, host, here, result):
    (here / 'a, "b".yaml').write_text("read")
    options = ["--input", 'a, "b".yaml', script('save "$(cat "$2")"'), "--dry-run"]
    line = host(*ON_CPU, *options, "--", "report", 'a, "b".yaml').stdout
    subprocess.run(["sh", "-c", line], env=os.environ | {"DOCKER_HOST": engine.url}, check=True)
    assert host("collect").code == 0
    assert result() == "read"
