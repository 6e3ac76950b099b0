"""Channels in memory and over TLS, and how roles come together, on loopback."""

import multiprocessing
import os
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import pytest

from interpkit.secure.errors import PeerError, PeerTimeoutError, SecureError
from interpkit.secure.net import (
    ROLES,
    Cluster,
    DealerListener,
    PeerLeftError,
    init_cluster,
    join,
    listener,
    memory_networks,
    tls,
)
from interpkit.secure.net.certificates import generate_key
from interpkit.secure.net.dialler import Dialler
from interpkit.secure.net.frames import HEADER, Kind

MEGABYTE = 1 << 20


def noise(size, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(size), np.uint8).copy()


class Site:
    """A cluster on ports that the test holds, and which refuse connections until a role starts."""

    def __init__(self, folder, stack, host="127.0.0.1"):
        self.stack = stack
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.sockets = {role: stack.enter_context(socket.socket(family)) for role in ROLES}
        for sock in self.sockets.values():
            sock.bind((host, 0))
        host = f"[{host}]" if ":" in host else host
        addresses = {role: f"{host}:{sock.getsockname()[1]}" for role, sock in self.sockets.items()}
        self.cluster = Cluster.load(init_cluster(folder, addresses, timeout=10))
        self.start = stack.enter_context(ThreadPoolExecutor(8)).submit

    def listening(self, role):
        self.sockets[role].listen()
        return self.sockets[role].dup()

    def dealer(self, timeout=None):
        door = DealerListener(self.cluster, timeout=timeout, listener=self.listening("dealer"))
        return self.stack.enter_context(door)

    def join(self, role, timeout=None):
        sock = self.listening("b") if role == "b" else None
        return self.keep(join(self.cluster, role, timeout=timeout, listener=sock))

    def keep(self, network):
        self.stack.callback(network.close, RuntimeError())
        return network

    def connect(self, timeout=None, dealer=None):
        parties = [self.start(self.join, role, timeout) for role in "ab"]
        last = self.keep((dealer or self.dealer(timeout)).accept())
        return [*(party.result() for party in parties), last]

    def dial(self, role, peer, key=None, cluster=None, timeout=5):
        cluster = cluster or self.cluster
        context = cluster.context(role, key, server=False)
        dialler = Dialler(cluster, context, timeout, time.monotonic() + timeout, lambda: None)
        return dialler.dial(peer, bytes(16))

    def with_member(self, role, **changes):
        members = {**self.cluster.members, role: replace(self.cluster.members[role], **changes)}
        return replace(self.cluster, members=members)


@pytest.fixture
def site(tmp_path):
    def held():
        return set(threading.enumerate()), len(os.listdir("/dev/fd"))

    threads, files = held()
    with ExitStack() as stack:
        yield Site(tmp_path, stack)
    assert held()[0] <= threads
    assert held()[1] <= files


@pytest.fixture(params=["memory", "tls"])
def roles(request, site):
    if request.param == "tls":
        return site.connect()
    return [site.keep(network) for network in memory_networks().values()]


# Both transports


@pytest.mark.parametrize("size", [0, 1, 16384, 20 * MEGABYTE + 3])
def test_a_round_is_full_duplex_and_counted(site, roles, size):
    a, b, _ = roles
    sent = [[noise(size, seed), np.full((2, 3), seed + 1.5), np.array(True)] for seed in (0, 1)]
    got = [[np.zeros_like(array) for array in arrays] for arrays in sent]
    other = site.start(b.exchange, "a", sent[1], got[0])
    a.exchange("b", sent[0], got[1])
    other.result()
    assert all(map(np.array_equal, sent[0] + sent[1], got[0] + got[1]))
    assert a.sent == {"b": size + 49, "dealer": 0}


def test_buffers_may_be_reused_and_messages_are_counted_apart(roles):
    a, b, _ = roles
    data, got = np.arange(4), np.zeros(4, int)
    a.exchange("b", [data])
    data[:] = 9
    a.send_message("b", b"")
    a.send_message("b", b"hello")
    b.exchange("a", incoming=[got])
    assert got.tolist() == [0, 1, 2, 3]
    assert [b.receive_message("a", 5), b.receive_message("a", 5)] == [b"", b"hello"]
    assert (a.message_bytes, a.sent["b"]) == (5, data.nbytes)


def test_bad_arguments_are_refused_before_anything_is_sent(roles):
    a, b, _ = roles
    with pytest.raises(ValueError, match="C-contiguous"):
        a.exchange("b", [np.arange(8)[::2]])
    with pytest.raises(ValueError, match="read-only"):
        a.exchange("b", [np.arange(8)], [np.frombuffer(b"x", np.uint8)])
    with pytest.raises(ValueError, match="no peer 'a'"):
        a.send_message("a", b"")
    a.send_message("b", b"first")
    assert b.receive_message("a", 9) == b"first"


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (HEADER.pack(Kind.ARRAYS, 0, 8) + bytes(8), "replayed"),
        (HEADER.pack(Kind.ARRAYS, 2, 8) + bytes(8), "out of order"),
        (HEADER.pack(Kind.MESSAGE, 1, 8) + bytes(8), "wrong kind"),
        (HEADER.pack(Kind.ARRAYS, 1, 2**63), "oversized"),
        (HEADER.pack(Kind.ARRAYS, 1, 7) + bytes(7), "truncated"),
        (HEADER.pack(Kind.ARRAYS, 1, 8) + bytes(7), "truncated"),
        (HEADER.pack(Kind.ARRAYS, 1, 8)[:5], "truncated"),
    ],
    ids=range(7),
)
def test_a_bad_frame_names_its_sender_to_both_others(roles, raw, cause):
    a, b, dealer = roles
    b.send_message("a", b"")
    b._transfer("a", deque([memoryview(raw)]), None, True)
    b.close()
    a.receive_message("b", 0)
    with pytest.raises(PeerError, match=f"party b .*{cause}"):
        a.exchange("b", incoming=[np.zeros(8, np.uint8)])
    a.close()
    with pytest.raises(PeerError, match="party b failed"):
        dealer.receive_message("a", 0)


def test_a_long_message_is_refused(roles):
    a, b, _ = roles
    b.send_message("a", bytes(11))
    with pytest.raises(PeerError, match="party b sent an oversized"):
        a.receive_message("b", 10)


def test_a_failure_wakes_both_others_and_tells_only_the_role(site, roles):
    a, b, dealer = roles
    waits = [
        site.start(a.receive_message, "dealer", 9, patient=True),
        site.start(dealer.exchange, "a", (), [np.zeros(1)]),
    ]
    time.sleep(0.02)
    b.close(ValueError("a secret"))
    for each in waits:
        assert (each.exception(5).role, str(each.exception())) == ("b", "party b failed")


def test_a_frame_sent_before_a_failure_arrives(roles):
    a, b, _ = roles
    b.send_message("a", b"what differs")
    b.close(ValueError())
    assert a.receive_message("b", 99) == b"what differs"


def test_leaving_hurts_only_those_who_need_more(site, roles):
    a, b, dealer = roles
    data, got = noise(MEGABYTE), np.zeros(MEGABYTE, np.uint8)
    a.send_message("dealer", b"never read")
    leaving = site.start(lambda: (dealer.exchange("a", [data]), dealer.close()))
    time.sleep(0.1)
    waiting = site.start(b.receive_message, "a", 9)
    a.exchange("dealer", incoming=[got])
    leaving.result(5)
    assert np.array_equal(got, data)
    with pytest.raises(PeerLeftError, match="the dealer has left"):
        a.receive_message("dealer", 9)
    with pytest.raises(PeerLeftError, match="the dealer has left"):
        a.send_message("dealer", b"")
    a.send_message("b", b"still")
    assert waiting.result(5) == b"still"


def test_a_sender_is_held_back_until_its_receiver_leaves(site, roles):
    a, _, dealer = roles
    sending = site.start(dealer.exchange, "a", [np.zeros(MEGABYTE, np.uint8)] * 100)
    time.sleep(0.1)
    assert not sending.done()
    a.close()
    assert isinstance(sending.exception(5), PeerLeftError)


def test_closing_ends_a_wait_in_another_thread(site, roles):
    waiting = site.start(roles[0].receive_message, "b", 9, patient=True)
    time.sleep(0.02)
    roles[0].close()
    assert "has closed" in str(waiting.exception(5))


def interrupted(function, *arguments):
    timer = threading.Timer(0.05, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            function(*arguments)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)


def test_ctrl_c_ends_a_wait(roles):
    a, b, _ = roles
    interrupted(a.receive_message, "b", 9)
    a.close()
    with pytest.raises(PeerError, match="party a failed"):
        b.receive_message("a", 9)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_neither_use_nor_end_a_network(roles):
    a, b, _ = roles

    def child():
        with pytest.raises(SecureError, match="fork"):
            a.send_message("b", b"child")
        a.close()

    process = multiprocessing.get_context("fork").Process(target=child)
    with closing(process):
        process.start()
        process.join()
        assert process.exitcode == 0
    a.send_message("b", b"parent")
    assert b.receive_message("a", 9) == b"parent"


# Coming together


def talk(a, b, dealer):
    for sender, receiver in ((a, b), (b, dealer), (dealer, a)):
        sender.send_message(receiver.role, sender.role.encode())
        assert receiver.receive_message(sender.role, 9) == sender.role.encode()


@pytest.mark.parametrize("order", ["a b dealer", "dealer b a", "b a dealer", "a dealer b"])
def test_any_order_of_starting_works(site, order):
    started = {}
    for role in order.split():
        if role == "dealer":
            started[role] = site.start(lambda: site.keep(site.dealer().accept()))
        else:
            started[role] = site.start(site.join, role)
        time.sleep(0.03)
    talk(*(started[role].result() for role in ROLES))


def test_ipv6(tmp_path):
    with ExitStack() as stack:
        try:
            site = Site(tmp_path, stack, "::1")
        except OSError:
            pytest.skip("no IPv6 on loopback")
        talk(*site.connect())


def test_a_role_binds_its_listen_address_and_is_dialled_by_name(site):
    address = site.cluster.members["dealer"].address
    site.cluster = site.with_member("dealer", address=address._replace(host="localhost"))
    with pytest.raises(OSError, match=f"cannot listen on {address}: Address already in use$"):
        DealerListener(site.cluster)
    site.sockets["dealer"].close()
    with DealerListener(site.cluster) as dealer:
        talk(*site.connect(dealer=dealer))


def test_links_are_tls_13_with_no_tickets(site):
    roles = site.connect()
    talk(*roles)
    connection = roles[0]._links["dealer"]._tls
    assert connection.version() == "TLSv1.3"
    assert not connection.session.has_ticket


def test_sessions_follow_and_overlap_and_a_stale_half_is_dropped(site):
    dealer = site.dealer()
    stale = site.start(site.dial, "a", "dealer", timeout=0.5)
    first, second = site.connect(dealer=dealer), site.connect(dealer=dealer)
    talk(*second)
    talk(*first)
    assert isinstance(stale.exception(), PeerTimeoutError)
    talk(*site.connect(dealer=dealer))
    assert not dealer._lobby._sessions


@pytest.mark.parametrize(("role", "missing"), [("a", "b"), ("b", "a")])
def test_a_party_alone_names_both_others(site, role, missing):
    with pytest.raises(PeerTimeoutError, match=f"party {missing} did not") as caught:
        site.join(role, 0.2)
    assert caught.value.role == missing
    for each in ("b", "dealer"):
        assert str(site.cluster.members[each].address) in str(caught.value)


def test_both_parties_name_a_missing_dealer(site):
    for each in [site.start(site.join, "a", 0.5), site.start(site.join, "b", 5)]:
        assert isinstance(each.exception(), PeerTimeoutError)
        assert each.exception().role == "dealer"
        assert str(site.cluster.members["dealer"].address) in str(each.exception())


def test_the_dealer_names_who_is_missing(site):
    dealer = site.dealer(0.3)
    with pytest.raises(PeerTimeoutError, match="party a and party b did not connect"):
        dealer.accept()
    site.start(site.dial, "a", "dealer", timeout=0.6)
    with pytest.raises(PeerTimeoutError, match=r"^party b did not connect"):
        dealer.accept()


def test_ctrl_c_ends_a_wait_for_others(site):
    interrupted(site.join, "a")
    interrupted(site.join, "b")
    interrupted(site.dealer().accept)


def test_the_wrong_role_is_refused_and_mentioned(site):
    b = site.start(site.join, "b", 0.5)
    with pytest.raises(PeerError, match=r"cannot connect to party b .* wrong role"):
        site.dial("dealer", "b")
    assert "certificate of the dealer, the wrong role" in str(b.exception())


def test_a_listener_of_the_wrong_role_is_refused(site):
    site.start(site.dealer(0.5).accept)
    mixed_up = site.with_member("b", address=site.cluster.members["dealer"].address)
    with pytest.raises(PeerError, match=r"party b .* certificate of the dealer, the wrong role"):
        join(mixed_up, "a")


def test_strangers_neither_get_in_nor_hold_up_others(site, tmp_path, monkeypatch):
    monkeypatch.setattr(listener, "PENDING", 6)
    dealer = site.dealer()
    accepted = site.start(lambda: site.keep(dealer.accept()))
    address = site.cluster.members["dealer"].address

    def connect():
        return site.stack.enter_context(socket.create_connection(address, 5))

    other = tmp_path / "other"
    stranger = site.with_member("a", certificate=generate_key(other, "a"))
    with pytest.raises(PeerError, match="does not accept this role's certificate"):
        site.dial("a", "dealer", other / "a.key", stranger)
    doubter = site.with_member("dealer", certificate=generate_key(other, "dealer"))
    with pytest.raises(PeerError, match="not in the cluster file"):
        site.dial("a", "dealer", cluster=doubter)

    old = site.cluster.context("a", None, server=False)
    old.minimum_version = old.maximum_version = ssl.TLSVersion.TLSv1_2
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        old.wrap_socket(connect())
    anonymous = ssl.create_default_context(cadata=site.cluster.certificates["dealer"].der)
    anonymous.check_hostname, anonymous.verify_flags = False, ssl.VERIFY_DEFAULT
    with anonymous.wrap_socket(connect()) as sock, pytest.raises(ssl.SSLError, match="REQUIRED"):
        sock.recv(1)
    connect().sendall(b"GET / HTTP/1.0\r\n\r\n")
    connect().sendall(b"\x16\x03\x01")
    silent = [connect() for _ in range(12)]
    assert silent[0].recv(1) == b""  # pushed out by the later ones

    parties = [site.start(site.join, role) for role in "ab"]
    talk(*(each.result() for each in [*parties, accepted]))


def test_a_stalled_handshake_is_dropped(site):
    dealer = site.dealer(0.1)
    with socket.create_connection(site.cluster.members["dealer"].address, 5) as sock:
        waiting = site.start(dealer.accept, patient=True)
        assert sock.recv(1) == b""
    dealer.close()
    assert "closed" in str(waiting.exception(5))


# Liveness


def test_a_role_may_compute_for_longer_than_the_timeout(site):
    a, b, dealer = site.connect(0.5)
    got = np.zeros(1)
    waits = [
        site.start(a.exchange, "b", (), [got]),
        site.start(dealer.receive_message, "b", 9, patient=True),
    ]
    time.sleep(0.8)
    b.exchange("a", [np.ones(1)])
    b.send_message("dealer", b"late")
    assert [each.result() for each in waits] == [None, b"late"]
    assert got == 1
    with pytest.raises(PeerTimeoutError, match=r"party b sent nothing for 0\.5 s"):
        a.receive_message("b", 9)


def test_a_frame_that_stalls_times_out(site):
    a, b, _ = site.connect(0.5)
    b._links["a"].say(HEADER.pack(Kind.ARRAYS, 0, 8))
    with pytest.raises(PeerTimeoutError, match="party b stalled inside"):
        a.exchange("b", incoming=[np.zeros(1)])


def test_bytes_altered_on_the_way_are_refused(site):
    a, b, _ = site.connect()
    b._links["a"].socket.send(b"\x17\x03\x03\x00\x20" + bytes(32))
    with pytest.raises(PeerError, match="party b was altered"):
        a.receive_message("b", 9)


def test_a_waiting_party_reads_a_bounded_amount_ahead(site, monkeypatch):
    monkeypatch.setattr(tls, "READ_AHEAD", 3 * MEGABYTE + 1)
    a, b, dealer = site.connect()
    data = noise(24 * MEGABYTE).reshape(-1, MEGABYTE // 2)
    got, link = np.zeros_like(data), a._links["dealer"]
    site.start(lambda: [dealer.exchange("a", [row]) for row in data])
    for part in np.split(got, [1, 4, 9]):  # so that the ring wraps
        waiting = site.start(a.receive_message, "b", 0)
        while link.has_room and not waiting.done():
            time.sleep(0.005)
        b.send_message("a", b"")
        waiting.result()
        assert link._held == tls.READ_AHEAD
        for row in part:
            a.exchange("dealer", incoming=[row])
    assert np.array_equal(got, data)


VICTIM = """
import socket, sys, time
from interpkit.secure.net import Cluster, DealerListener, join
cluster, role, sock = Cluster.load(sys.argv[1]), sys.argv[2], socket.socket(fileno=int(sys.argv[3]))
print(flush=True)
if role == "dealer":
    DealerListener(cluster, listener=sock).accept()
else:
    join(cluster, role, listener=sock)
print(flush=True)
time.sleep(60)
"""


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "paused"])
@pytest.mark.parametrize("victim", ROLES)
def test_both_others_name_a_dead_role_in_time(site, victim, how):
    timeout = 1
    with site.listening(victim) as sock:
        command = [sys.executable, "-c", VICTIM, site.cluster.path, victim, str(sock.fileno())]
        process = subprocess.Popen(command, pass_fds=[sock.fileno()], stdout=subprocess.PIPE)
    site.stack.enter_context(process)
    site.stack.callback(process.kill)
    process.stdout.readline()
    joining = [
        site.start(lambda: site.keep(site.dealer(timeout).accept()))
        if role == "dealer"
        else site.start(site.join, role, timeout)
        for role in ROLES
        if role != victim
    ]
    first, second = (each.result() for each in joining)
    process.stdout.readline()
    waits = [
        site.start(first.exchange, victim, [np.zeros(MEGABYTE)] * 10, [np.zeros(1)]),
        site.start(second.exchange, first.role, (), [np.zeros(1)]),
    ]
    process.send_signal(how)
    for each in waits:
        error = each.exception(timeout + 0.5)
        assert type(error) is (PeerTimeoutError if how == signal.SIGSTOP else PeerError)
        assert error.role == victim
