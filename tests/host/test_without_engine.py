"""What bench-host decides before it touches an engine."""

import shlex
import subprocess
import sys
from unittest.mock import Mock

import pytest
from docker.errors import APIError

from appliance.errors import NotReadyError, UsageError
from appliance.host import devices, images
from appliance.host.address import Address
from appliance.host.arguments import Arguments
from appliance.host.container import ContainerSpec
from appliance.host.devices import GpuRequest
from appliance.host.engine import assumed
from appliance.host.fleet import gravest
from appliance.host.images import Choice
from appliance.host.output import STDOUT
from appliance.host.problems import NO_KFD, NO_TOOLKIT, known
from appliance.host.survey import survey
from appliance.host.watch import watch
from appliance.version import __version__
from tests.fakes.nccl_plugin import efa_host

V100, H100, B200 = 0x1DB5, 0x2330, 0x2901


@pytest.fixture
def local(machine, monkeypatch):
    monkeypatch.setenv("BENCH_SYSROOT", str(machine.root))
    return assumed(Address("unix:///none"))


def test_help_imports_nothing_heavy():
    code = (
        "import sys, appliance.host.cli; print({'docker', 'pydantic', 'numpy', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("cards", "driver", "expected"),
    [
        ([H100], "580.65.06", "cuda"),
        ([H100], "575.57.08", "cuda12"),
        ([V100], "580.65.06", "cuda12"),
        ([V100, H100], "590.44", "cuda"),
        ([B200], "570.124.06", "Update it to 580"),
        ([H100], "470.57", "Update it to 525"),
        ([H100], None, "driver is not loaded"),
    ],
)
def test_the_cards_and_the_driver_choose_the_image(local, machine, cards, driver, expected):
    for slot, card in enumerate(cards):
        machine.pci(f"0000:0{slot}:00.0", 0x10DE, card)
    if driver:
        machine.write("/sys/module/nvidia", {"version": driver})
    facts = survey(local)
    assert images.find_vendor(local, facts) == "cuda"
    if expected.startswith("cuda"):
        assert images.variant_for("cuda", facts) == expected
    else:
        with pytest.raises(NotReadyError, match=expected):
            images.variant_for("cuda", facts)


def test_graphics_inside_a_cpu_and_bridges_are_no_gpus(local, machine):
    machine.pci("0000:01:00.0", 0x1002, 0x164E, 0x030000)
    machine.pci("0000:02:00.0", 0x10DE, 0x22A3, 0x068000)
    assert survey(local).vendors == []


def test_both_vendors_need_a_choice_and_only_amds_nodes_are_passed(local, machine):
    machine.amd_card(partitions=2)
    machine.nvidia_card()
    machine.write("/dev/dri", {"renderD140": ""})
    machine.link("/sys/class/drm/renderD140/device", "/sys/devices/pci0000:00/0000:53:00.0")
    facts = survey(local)
    assert list(facts.nodes) == ["/dev/kfd", "/dev/dri/renderD128", "/dev/dri/renderD129"]
    with pytest.raises(UsageError, match="--vendor"):
        images.find_vendor(local, facts)


def test_more_amd_gpus_than_the_host_has_are_refused(local, machine):
    machine.amd_card(partitions=2)
    machine.write("/dev/dri", {"renderD130": ""})  # an MI300X has nodes for partitions that are not in use
    devices.check_amd(survey(local), GpuRequest(count=2))
    with pytest.raises(UsageError, match="no more than 2"):
        devices.check_amd(survey(local), GpuRequest(count=3))


@pytest.mark.parametrize(
    ("version", "listed", "gpus", "expected"),
    [
        (None, ["all"], "all", "--device nvidia.com/gpu=all"),
        (None, ["0", "1"], "2", "--device nvidia.com/gpu=0 --device nvidia.com/gpu=1"),
        (None, ["0"], "device=0,1", """--gpus '"device=0,1"'"""),
        ("5.4.0", [], "device=1", "--device nvidia.com/gpu=1"),
    ],
)
def test_cdi_is_used_on_podman_and_where_docker_lists_the_devices(local, version, listed, gpus, expected):
    local.info = {"DiscoveredDevices": [{"Source": "cdi", "ID": f"nvidia.com/gpu={one}"} for one in listed]}
    local.version = {"Components": [{"Name": "Podman Engine" if version else "Engine", "Version": version}]}
    spec = ContainerSpec("name", "image", [], {}, {}, {}, "none", 64)
    devices.pass_nvidia(spec, local, GpuRequest.parse(gpus))
    assert f"/inputs {expected} --mount" in spec.command_line(local, {})
    assert (spec.gpus["Driver"] == "cdi") == expected.startswith("--device")
    assert spec.devices == []


@pytest.mark.parametrize(
    ("name", "options", "keeps"),
    [
        ("Podman Engine", ["name=rootless"], True),
        ("Podman Engine", [], False),
        ("Engine", ["name=rootless"], False),
    ],
)
def test_rootless_podman_keeps_the_users_groups_for_an_amd_card(local, name, options, keeps):
    local.version, local.info = (
        {"Components": [{"Name": name, "Version": "5.8.1"}]},
        {"SecurityOptions": options},
    )
    local.api.create_volume, local.api.create_container = Mock(), Mock()
    spec = ContainerSpec("name", "image", [], {}, {}, {}, "none", 64, devices=["/dev/kfd"], groups=["993"])
    devices.keep_groups_if_rootless(spec, local)
    spec.create(local)
    sent = local.api.create_container.call_args.kwargs["host_config"]
    expected = ({"run.oci.keep_original_groups": "1"}, None) if keeps else (None, ["993"])
    assert (sent.get("Annotations"), sent.get("GroupAdd")) == expected
    assert ("--annotation run.oci.keep_original_groups=1" in spec.command_line(local, {})) == keeps


@pytest.mark.parametrize(
    ("choice", "reference"),
    [
        (Choice(), f"bench:{__version__}-rocm"),
        (
            Choice(registry="r.example/team/", tag="nightly-20260102"),
            "r.example/team/bench:nightly-20260102-rocm",
        ),
        (Choice(registry="localhost:5000", tag="0.1.0-cuda"), "localhost:5000/bench:0.1.0-cuda"),
        (Choice(registry="r.example", image="mine"), "mine"),
    ],
)
def test_image_names(choice, reference):
    assert choice.reference("rocm") == reference


@pytest.mark.parametrize(
    ("said", "message"),
    [
        ("failed to discover GPU vendor from CDI: no known GPU vendor found", NO_TOOLKIT),
        ('error gathering device information while adding custom device "/dev/kfd": no such file', NO_KFD),
        ("something else", None),
    ],
)
def test_other_engines_words_are_recognised(said, message):
    assert known(said) == message


@pytest.mark.parametrize(
    ("codes", "code"), [([0, 0], 0), ([4, 0], 4), ([4, 1], 1), ([1, 3], 3), ([4, 137], 137)]
)
def test_several_hosts_give_the_gravest_exit_code(codes, code):
    assert gravest(codes) == code


def test_only_the_paths_of_inputs_are_rewritten():
    words = ["bench", "qualify", "--spec=/a/po.yaml", "/a/po.yaml.old", "./b/run/", "run", "--select", "b"]
    moved = Arguments.parse(words).with_inputs(["/a/po.yaml", "b/run"], ["po.yaml", "run"])
    assert moved.words == ("qualify", "--spec=po.yaml", "/a/po.yaml.old", "run", "run", "--select", "b")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "code", "phrase"),
    [
        ("doctor", 3, "No container engine answers"),
        ("run --vendor cpu", 3, "Install and start Docker"),
        ("pull", 3, "make image"),
        ("pull --image bench", 3, "someone else's"),
        ("pull --image someone/bench", 3, "someone else's"),
        ("pull --registry team", 2, "has no host name"),
        ("run --image=--privileged", 2, "--image"),
        ("run --gpus 0,1", 2, "device=0,1"),
        ("run --gpus 0", 2, "device=0,1"),
        ("run --input absent", 2, "absent"),
        ("run --env 1=2", 2, "NAME=VALUE"),
        ("run --env BENCH_COMMIT=0", 2, "cannot set"),
        ("run --output here -- run --output elsewhere", 2, "given twice"),
        ("run -- run --output=/results/../tmp", 2, "would be lost"),
        ("run --hosts absent", 2, "no Docker context 'absent'"),
        ("run --hosts ftp://127.0.0.1", 2, "not an engine's address"),
        ("run --hosts tcp://127.0.0.1", 2, "tcp://HOST:PORT"),
        ("run --hosts unix:///none,unix:///none", 2, "twice"),
        ("run --multi-node", 2, "two or more"),
        ("run --hosts unix:///none/a,unix:///none/b -- --nodes 3", 2, "--hosts names 2"),
        ("run -- list --output '\x1b[2J'", 2, "\\x1b[2J"),
    ],
)
def test_refusals(host, line, code, phrase):
    assert host(*shlex.split(line)).refused(code, phrase)


@pytest.mark.slow
def test_a_dry_run_needs_no_engine_and_only_several_nodes_get_a_network(host, here):
    def printed(*words):
        done = host("run", "--vendor=cuda", "--dry-run", "--", *words)
        assert done.code == 0
        return done.stdout

    assert "--network none" in printed()
    assert "--gpus all" in printed()
    assert "--network host" in printed("--nodes=2", "--node-rank=1", "--rendezvous=127.0.0.1:1")
    assert list(here.iterdir()) == []


@pytest.mark.slow
def test_flags_for_several_nodes_go_before_a_double_dash(host):
    hosts = "--hosts=unix:///none/a,unix:///none/b"
    done = host("run", "--vendor=cpu", "--dry-run", "--multi-node", hosts, "--", "run", "--")
    lines = [shlex.split(line) for line in done.stdout.splitlines()]
    assert [line[-1] for line in lines] == ["--", "--"]
    assert all({"--device", "--nodes", "--node-rank", "--rendezvous"} <= set(line) for line in lines)


@pytest.mark.parametrize(
    ("refused", "has_device", "expected"),
    [
        (None, True, "--device /dev/kmsg:/dev/kmsg:r --cap-add SYSLOG"),
        (None, False, "--cap-add SYSLOG"),
        ("Devices", True, "--cap-add SYSLOG"),
        ("CapAdd", True, ""),
    ],
)
def test_the_kernel_log_is_passed_in_as_far_as_the_engine_allows(
    local, machine, monkeypatch, refused, has_device, expected
):
    def create_container(*_, host_config, **__):
        if host_config.get(refused):
            raise APIError("refused")

    machine.write("/dev", {"kmsg": ""} if has_device else {})
    for call in ("start", "wait", "remove_container"):
        setattr(local.api, call, Mock())
    local.api.create_container = create_container
    monkeypatch.setattr("appliance.host.survey.frames", lambda *_: [(STDOUT, b"yes\n")])
    spec = ContainerSpec("name", "image", [], {}, {}, {}, "none", 64)
    devices.pass_kernel_log(spec, local, survey(local), has_image=True)
    assert spec.command_line(local, {}).split("/inputs")[1].split("--mount")[0].strip() == expected


@pytest.mark.slow
def test_only_a_command_that_judges_gpus_gets_the_kernel_log(host):
    def has_it(*words):
        return "--cap-add SYSLOG" in host("run", "--dry-run", *words).stdout

    assert has_it("--vendor=cuda") and has_it("--vendor=cuda", "--", "check")
    assert not has_it("--vendor=cuda", "--no-kernel-log") and not has_it("--vendor=cuda", "--", "list")


def test_the_hosts_plugin_and_its_fabrics_devices_are_passed_in(local, machine):
    plugin = efa_host(machine)
    machine.write("/dev", {"cxi0": "", "cxi_sbl": "", "gdrdrv": ""})
    machine.write("/dev/nvidia-caps-imex-channels", {"channel10": "", "channel2": ""})
    spec = ContainerSpec("name", "image", [], {}, {}, {}, "none", 64)
    devices.pass_nvidia(spec, local, devices.GpuRequest())
    devices.pass_fabric(spec, survey(local))
    assert spec.devices == ["/dev/cxi0", "/dev/gdrdrv", "/dev/nvidia-caps-imex-channels/channel2"]
    line = spec.command_line(local, {})
    assert f"source={plugin},target=/opt/host-nccl/libnccl-net-ofi.so,readonly" in line
    assert "target=/opt/host-nccl/libfabric.so.1,readonly" in line


def test_an_image_of_another_architecture_is_refused():
    engine = Mock(version={"Arch": "arm64"})
    images.check_architecture(engine, "bench", {"Architecture": "arm64"})
    with pytest.raises(NotReadyError, match=r"bench is for amd64, and this host is arm64.*IMAGE_ARCH=arm64"):
        images.check_architecture(engine, "bench", {"Architecture": "amd64"})


def test_an_error_as_the_container_ends_does_not_lose_its_exit_code(monkeypatch):
    engine, ended = Mock(), {"State": {"Status": "exited", "ExitCode": 4}}
    engine.api.inspect_container.side_effect = [APIError("read /proc/7/cgroup: no such process"), ended]
    monkeypatch.setattr("appliance.host.watch.Follower", Mock())
    assert watch(engine, "name", Mock(), list) == 4
