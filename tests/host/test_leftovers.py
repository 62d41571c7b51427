"""`collect` and `clean`, after a bench-host that was killed."""

import signal

import pytest

from tests.support.engines import IMAGE

pytestmark = pytest.mark.container


def test_collect_waits_for_the_run_of_a_killed_helper(engine, orphan, begin, result):
    container = orphan(engine)
    collecting = begin("collect").saying("still running")
    engine.release(container)
    assert collecting.wait().code == 0
    assert result() == "whole"
    assert engine.is_empty()


def test_ctrl_c_leaves_that_run_going_and_stop_ends_it(engine, orphan, begin, host, result):
    orphan(engine)
    assert begin("collect").saying("still running").signal(signal.SIGINT).wait().code == 130
    assert engine.containers()[0]["State"] == "running"
    assert host("collect", "--stop").code == 0
    assert result() == "terminated"
    assert "nothing to collect" in host("collect").stderr


def test_collect_brings_a_resumed_run_up_to_date(engine, host, orphan, result):
    host("run", "--vendor=cpu")
    orphan(engine, words=["--resume"])
    host("collect", "--stop")
    assert result() == "terminated"


def test_a_cut_off_copy_of_a_run_never_replaces_the_whole_one(engine, host, orphan, here, result):
    host("run", "--vendor=cpu")
    container = orphan(engine, script="printf { >/results/trial/result.json; stay", words=["--resume"])
    engine.api.kill(container["Id"])
    assert host("collect").code == 0
    assert result() == "done"


def test_a_run_whose_helper_lives_is_left_to_it(engine, begin, host, here, result):
    helper = begin("run", "--vendor=cpu", "--env=SCRIPT=save half; stay; save whole").saying("begun")
    assert "still running it" in host("collect", "--stop").stderr
    assert "Removed" not in host("clean", "--force", "--images").stdout
    engine.release(engine.containers()[0])
    assert helper.wait().code == 0
    assert result() == "whole"


def test_clean_keeps_running_containers_and_uncollected_results(engine, orphan, host, result):
    container = orphan(engine)
    assert "Removed" not in host("clean", "--force", "--images").stdout
    engine.api.kill(container["Id"])
    engine.api.wait(container["Id"])

    done = host("clean", "--images")
    assert done.code == 0
    assert "were not collected" in done.stdout
    assert (engine.containers(), len(engine.volumes()), engine.tags()) == ([], 1, {IMAGE})
    assert host("collect").code == 0
    assert result() == "half"


def test_force_removes_results_and_reports_the_space(engine, orphan, host):
    container = orphan(engine, script="head -c 3000000 /dev/zero >/results/big; stay")
    engine.release(container)
    engine.api.wait(container["Id"])
    assert host("clean", "--force", "--dry-run").stdout.splitlines()[-1] == "Would free about 3.0 MB."
    assert len(engine.containers()) == len(engine.volumes()) == 1
    assert host("clean", "--force").stdout.splitlines()[-1] == "Freed 3.0 MB."
    assert engine.is_empty()
    assert engine.tags() == {IMAGE}


def test_what_only_inherits_our_label_is_not_ours(engine, host):
    engine.build("theirs:derived", f"FROM {IMAGE}\nENV MINE=1")
    engine.api.create_container(IMAGE, name="started-by-hand")
    done = host("clean", "--images", "--force")
    assert "a container uses it" in done.stdout
    assert engine.tags() == {IMAGE, "theirs:derived"}
    assert len(engine.containers()) == 1
