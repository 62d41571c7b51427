"""Who may join a run, and what others can see of it. The relays are real, and on loopback."""

import contextlib
import os
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psutil
import pytest
from torch.distributed import TCPStore

from appliance.cluster_key import KEY_VARIABLE
from appliance.errors import NotReadyError, UsageError
from appliance.protocol import RunIdentity
from appliance.runner.cluster import Cluster
from appliance.runner.options import Nodes
from appliance.worker.relay.gate import MAX_HANDSHAKES
from appliance.worker.relay.tls import tls_context
from appliance.worker.relay.wire import Greeting, frame
from tests.support.cli import PATIENCE_S, wait_until
from tests.support.engines import free_port

pytestmark = pytest.mark.slow

KEY = "the-key-of-this-run"


class IdlePool:
    """A pool with no workers, which only gives the cluster its turns."""

    on_pump = None

    def ready(self):
        pass

    def poll(self):
        self.on_pump and self.on_pump()
        time.sleep(0.01)

    def wait(self, done, limit_s):
        self.poll()


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def notices():
    return []


@pytest.fixture
def node(monkeypatch, port, notices):
    with contextlib.ExitStack() as stack:

        def node(rank, *, key=KEY, count=2, name="ours", job="7", host="127.0.0.1", at=port):
            monkeypatch.setenv(KEY_VARIABLE, key)
            place = Nodes(count, rank, host, at, job)
            return stack.enter_context(Cluster(IdlePool(), place, None, name, notices.append))

        yield node


def ready(cluster):
    wait_until(lambda: cluster.poll() or cluster.store)
    return cluster


def together(work, *clusters):
    with ThreadPoolExecutor() as threads:
        return list(threads.map(work, clusters))


def meet(*clusters):
    everyone = [f"node {one.nodes.rank}" for one in clusters]
    met = together(lambda one: one.meet(f"node {one.nodes.rank}", PATIENCE_S), *clusters)
    assert met == [everyone] * len(clusters)


def answer_of(connection):
    received = b""
    with contextlib.suppress(ConnectionError, ssl.SSLError):
        while data := connection.recv(65536):
            received += data
    return received


@pytest.mark.parametrize(
    ("differs", "told", "noticed"),
    [
        ({"key": "other"}, f"has another key .* Set {KEY_VARIABLE} to the same", "not have this run's key"),
        ({"name": "theirs"}, "has --run-name ours, and this node has theirs", "another --run-name"),
        ({"job": "8"}, "the Slurm job 7, and this node to 8", "another Slurm job"),
        ({"count": 3}, "differ in --nodes: 3 here, 2 on node 0", "another number of --nodes"),
    ],
)
def test_a_node_of_another_run_is_told_why_and_the_run_goes_on(node, notices, differs, told, noticed):
    first, outsider = node(0), node(1, **differs)
    first.post("name", "for members only")
    with pytest.raises(UsageError, match=told):
        outsider.meet("outsider", PATIENCE_S)
    assert not outsider.posted("name")
    wait_until(lambda: first.poll() or notices)
    assert noticed in notices[0]
    member = node(1, name=None, job=None)
    meet(first, member)
    assert member.posted("name") == {0: "for members only"}


def test_a_second_node_with_a_rank_does_not_end_the_first(node):
    members = node(0), node(1)
    meet(*members)
    with pytest.raises(UsageError, match="already has a node with --node-rank 1"):
        node(1).meet("late", PATIENCE_S)
    assert together(lambda one: one.gather("next", one.nodes.rank), *members) == [[0, 1], [0, 1]]


def test_node_0_says_in_the_end_whom_it_turned_away(node, notices):
    first = node(0)
    with pytest.raises(UsageError):
        node(1, key="other").meet("outsider", PATIENCE_S)
    wait_until(lambda: first.poll() or notices)
    with pytest.raises(NotReadyError, match=r"Node 1 never arrived .* Turned 127\.0\.0\.1 away: .* key"):
        first.meet("node 0", 0)


def test_programs_without_the_key_learn_nothing_and_stop_nothing(node, port):
    first = ready(node(0))
    first.post("name", "for members only")
    greeting = frame(Greeting(rank=1, run=RunIdentity(nodes=2)).model_dump())
    no_certificate, other_certificate = ssl.create_default_context(), tls_context("other", server=False)
    with contextlib.ExitStack() as stack:

        def connect():
            return stack.enter_context(socket.create_connection(("127.0.0.1", port), PATIENCE_S))

        plain = connect()
        plain.sendall(greeting)
        assert len(answer_of(plain)) <= 7  # the length of a TLS alert
        for context in (no_certificate, other_certificate):
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            secure = stack.enter_context(context.wrap_socket(connect()))
            with contextlib.suppress(ConnectionError, ssl.SSLError):
                secure.sendall(greeting)
            assert answer_of(secure) == b""
        idle = [connect() for _ in range(MAX_HANDSHAKES + 1)]
        assert answer_of(idle[0]) == b""
        meet(first, node(1))


def test_the_key_alone_does_not_open_the_ranks_store(node, port):
    ready(node(0))
    greeting = Greeting(rank=1, run=RunIdentity(nodes=2), ticket="of an earlier run")
    connection = socket.create_connection(("127.0.0.1", port), PATIENCE_S)
    with tls_context(KEY, server=False).wrap_socket(connection) as secure:
        secure.sendall(frame(greeting.model_dump()))
        assert answer_of(secure) == b""


@contextlib.contextmanager
def recording_cable(port):
    """A port that leads to `port`, and all the bytes that have passed."""
    passed = bytearray()

    def copy(source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                passed.extend(data)
                target.sendall(data)

    def serve():
        with contextlib.suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=copy, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1], passed


def test_messages_and_the_ranks_store_cross_the_network_encrypted(node, port):
    first, large = ready(node(0)), os.urandom(1 << 20).hex()
    with recording_cable(port) as (entrance, passed):
        second = node(1, at=entrance)
        meet(first, second)
        assert together(lambda one: one.gather("large", large), first, second) == [[large] * 2] * 2
        here, there = (
            TCPStore(one.store.host, one.store.port, timeout=timedelta(seconds=PATIENCE_S))
            for one in (first, second)
        )
        there.set("the rank's address", "10.1.2.3:4567")
        assert here.get("the rank's address") == b"10.1.2.3:4567"
        assert there.num_keys() <= 2  # that one and torch's own: no message of the nodes lies there
    assert len(passed) > len(large)
    for plain in (b"rank's address", b"10.1.2.3", KEY.encode(), frame({"to": "all"})[:10]):
        assert plain not in passed


@pytest.mark.parametrize(("host", "address"), [("localhost", "127.0.0.1"), ("127.0.0.2", "127.0.0.2")])
def test_where_the_relays_listen_and_that_no_command_line_has_the_key(node, port, host, address):
    first, second = node(0, host=host), node(1, host=host)
    meet(first, second)
    relays = [one for one in psutil.Process().children() if "relay.main" in " ".join(one.cmdline())]
    listening = {c.laddr for one in relays for c in one.net_connections() if c.status == psutil.CONN_LISTEN}
    assert listening == {(address, port), ("127.0.0.1", first.store.port), ("127.0.0.1", second.store.port)}
    assert not [one for one in relays if KEY in " ".join(one.cmdline())]
