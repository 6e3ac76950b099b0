"""Servers as processes on loopback, with clients that behave and clients that do not."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from test_frozen import STEPS, assert_close, in_the_clear, photograph, tiny_model

from interpkit import secure
from interpkit.cli import main
from interpkit.secure.net import ROLES, Cluster
from interpkit.secure.net.certificates import generate_key
from interpkit.secure.net.frames import HEADER, Kind
from interpkit.secure.serving import BusyError, Frozen, Server, freeze, queue, trial
from interpkit.secure.serving.client import _answers, _expect, _upload
from interpkit.secure.serving.frozen import PUBLIC
from interpkit.secure.serving.wire import say

TIMEOUT = 3
PATIENCE = 60  # for what must happen, on a machine that may be busy
QUEUE, PER_CLIENT = 12, 6
CLIENTS = 8
SOAK = int(os.environ.get("INTERPKIT_SOAK_REQUESTS", 120))


class Site:
    """Three roles, of which only b has the weights, and some clients' keys."""

    def __init__(self, folder):
        self.folder, self.source = folder, tiny_model(folder / "tiny.onnx")
        self.model = freeze(self.source, folder / "b", **STEPS, max_pixels=1 << 20)
        (folder / "a").mkdir()
        shutil.copy(folder / "b" / PUBLIC, folder / "a")
        self.cluster = trial.loopback_cluster(folder, TIMEOUT)
        for number in range(CLIENTS):
            certificate = generate_key(folder / f"user{number}", "client")
            shutil.copy(certificate.path, folder / "clients" / f"user{number}.crt")
        (folder / "clients" / "broken.crt").write_text("costs nobody else")
        limits = {"queue": QUEUE, "per_client": PER_CLIENT, "batch": 4}
        self.commands = {
            role: trial.commands(self.cluster, folder / role, **limits)[role] for role in ROLES
        }
        self.log = folder / "log"
        self.log_file = os.open(self.log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)

    def client(self, number=0, **options):
        key = self.folder / f"user{number}" / "client.key"
        return secure.Client(self.cluster, key=key, **{"timeout": PATIENCE} | options)

    def until(self, condition):
        deadline, client = time.monotonic() + PATIENCE, self.client(CLIENTS - 1)
        while not condition(**(found := client.status())):
            assert time.monotonic() < deadline, (found, self.log.read_text()[-3000:])
            time.sleep(0.02)
        return found

    def ready(self):
        return self.until(lambda a, b: a.ready and b.ready)

    def stop(self, role, how=signal.SIGKILL):
        with self.processes[role] as process:
            process.send_signal(how)
            return process.wait(PATIENCE)

    def start(self, role, *more):
        self.processes[role] = trial.start([*self.commands[role], *more], self.log_file)

    @contextmanager
    def paused(self, role):
        self.processes[role].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.processes[role].send_signal(signal.SIGCONT)

    def check(self, found, image):
        assert_close(found, in_the_clear(self.source, image))

    def works(self):
        self.check(self.client(1).predict(photograph(99)), photograph(99))


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    with trial.running(site.commands, site.log_file) as site.processes:
        yield site
    os.close(site.log_file)
    assert "Traceback" not in site.log.read_text()


@pytest.fixture
def site(started):
    started.until(lambda a, b: a.ready and b.ready and a.held == b.held == 0)
    return started


def announce(a, b, server, shape=(15, 20, 3)):
    say(server.channel, id={"a": a.ticket, "b": b.ticket}, shape=shape)
    _expect(server, "accepted")
    say(server.channel, upload=True)


def send_share(server, shape=(15, 20, 3)):
    size = 8 * np.prod(shape) if server.channel.peer == "a" else 32
    server.channel.send(bytes(size), Kind.ARRAYS)
    _expect(server, "received")


def finish(server):
    while True:
        _expect(server, "waiting")


def combined(a, b):
    first, second = _answers(a, b)
    return {name: secure.combine(first[name], second[name]) for name in first}


def test_any_size_is_right_with_no_new_masking(site):
    before = site.ready()
    for image in photograph(0), photograph(1, 300, 201), photograph(2, 1, 1), photograph(3)[::-1]:
        site.check(site.client().predict(image), image)
    assert list(site.client().predict(photograph(0), "mask")) == ["mask"]
    for role, status in site.ready().items():
        assert status.maskings == before[role].maskings
        assert status.answered == before[role].answered + 5


def test_a_server_gets_noise_and_logs_only_sizes_and_times(site, monkeypatch):
    sent, send = [], secure.net.channel.Channel.send

    def spy(channel, data, kind=Kind.MESSAGE, *more):
        if kind is Kind.ARRAYS:
            sent.append(bytes(data))
        send(channel, data, kind, *more)

    monkeypatch.setattr(secure.net.channel.Channel, "send", spy)
    start = site.log.stat().st_size
    for _ in range(2):
        site.client().predict(np.zeros((40, 50, 3), np.uint8))
    assert len(set(sent)) == 4
    assert abs(np.unpackbits(np.frombuffer(sent[1], np.uint8)).mean() - 0.5) < 0.01
    site.until(lambda **_: site.log.read_text()[start:].count("50x40") == 4)
    kinds = {
        re.sub(r"\d[\d.]*", "N", line.split(": ", 1)[1])
        for line in site.log.read_text()[start:].splitlines()
    }
    assert kinds == {
        "answered client 'userN': NxN, N bytes in, N out, N s",
        "ran a batch of N in N s, and sent N bytes",
        "dealt N bytes in N s; jobs: N",
    }


def test_a_client_checks_before_it_sends(site):
    before, image = site.ready(), photograph(0)
    for call, error, cause in [
        (lambda: site.client().predict(image / 255), TypeError, "uint8"),
        (lambda: site.client().predict(image[..., 0]), ValueError, "width, 3"),
        (lambda: site.client().predict(image[:0]), ValueError, "width, 3"),
        (lambda: site.client().predict(photograph(0, 1025, 1024)), ValueError, "1,048,576"),
        (lambda: site.client().predict(image, ["logits"]), ValueError, "'scores', 'mask'"),
        (lambda: site.client(digest="0" * 64).predict(image), secure.DisagreementError, "0000"),
        (lambda: site.client(digest=""), ValueError, "64 hexadecimal"),
        (lambda: site.client(99), FileNotFoundError, "keygen client"),
    ]:
        with pytest.raises(error, match=cause):
            call()
    assert [(s.answered, s.refused) for s in site.ready().values()] == [
        (s.answered, s.refused) for s in before.values()
    ]
    site.check(site.client(digest=site.model.digest).predict(image), image)


def test_both_ends_are_pinned(site, tmp_path):
    generate_key(tmp_path, "client")
    with pytest.raises(secure.PeerError, match="party a does not have this client's certificate"):
        secure.Client(site.cluster, key=tmp_path / "client.key").predict(photograph(0))
    with pytest.raises(secure.FormatError, match="not for a client"):
        secure.Client(site.cluster, key=site.folder / "dealer.key")
    # One server at both addresses would get both shares.
    a, b = (str(site.cluster.members[role].clients) for role in "ab")
    text = site.cluster.path.read_text()
    (edited := site.folder / "edited.toml").write_text(text.replace(b, a))
    with pytest.raises(secure.PeerError, match=r"party b.*certificate of party a, the wrong role"):
        secure.Client(edited).predict(photograph(0))
    edited.write_text(text.replace("b.crt", str(generate_key(tmp_path, "b").path)))
    with pytest.raises(secure.PeerError, match=r"party b.*not in the cluster file"):
        secure.Client(edited).predict(photograph(0))


def only_to_a(a, b):
    announce(a, b, a)
    send_share(a)
    finish(a)


def only_to_b(a, b):
    announce(a, b, b)
    send_share(b)
    finish(b)


def two_shapes(a, b):
    for server, shape in (b, (20, 15, 3)), (a, (15, 20, 3)):
        announce(a, b, server, shape)
        send_share(server, shape)
    finish(a)


def silent(a, b):
    finish(a)


def upload_of(length, sent):
    def misbehave(a, b):
        announce(a, b, a)
        a.channel._link.say(HEADER.pack(Kind.ARRAYS, 2, length) + bytes(sent))
        _expect(a, "received")

    return misbehave


def more_after_the_share(a, b):
    announce(a, b, b)
    send_share(b)
    b.channel.send(b"more")
    finish(b)


def message(data):
    def misbehave(a, b):
        a.channel.send(data)
        finish(a)

    return misbehave


def test_a_bad_client_costs_only_its_own_request(site):
    cases = [
        (only_to_a, "party b has no such request"),
        (only_to_b, "party a never got"),
        (two_shapes, "party b has no such request"),
        (silent, "sent nothing"),
        (upload_of(7200, 100), "stalled"),
        (upload_of(1 << 60, 100), "oversized"),
        (upload_of(8, 8), "truncated"),
        (more_after_the_share, "more than its share"),
        (message(b" " * 100_000), "oversized"),
        (message(b"[" * 1000), "makes no sense"),
        (message(b'{"id": {"a": 1, "b": 2}}'), "makes no sense"),
        (lambda a, b: announce(a, b, a, (1 << 40, 1 << 40, 3)), "past this model's limit"),
        (lambda a, b: announce(a, b, a, (0, 0, 3)), "width, 3"),
        (lambda a, b: announce(a, b, a, (-1, 2.0, 3)), "makes no sense"),
    ]

    def attempt(number):
        misbehave, cause = cases[number]
        with site.client(2 + number % 5)._both() as calls, pytest.raises(ValueError, match=cause):
            misbehave(*calls)

    before = site.ready()
    with ThreadPoolExecutor(len(cases)) as pool:
        attempts = [pool.submit(attempt, number) for number in range(len(cases))]
        while not all(each.done() for each in attempts):
            site.works()
            time.sleep(0.1)
        for each in attempts:
            each.result()
    assert site.ready()["a"].maskings == before["a"].maskings  # the session went on


def test_an_upload_may_arrive_long_after_it_was_sent(site):
    with site.client(timeout=0.6)._both() as (a, b):
        for server in a, b:
            announce(a, b, server)
        send_share(b)
        frame = HEADER.pack(Kind.ARRAYS, 2, 7200) + bytes(7200)
        a.channel._link.say(frame[:100])
        for _ in range(3):
            _expect(a, "waiting")
        a.channel._link.say(frame[100:])
        _expect(a, "received")
        assert len(_answers(a, b)) == 2


def test_an_id_is_good_once_and_for_one_client(site):
    with site.client()._both() as (a, b):
        _upload(a, b, *secure.split(photograph(0)))
        site.check(combined(a, b), photograph(0))
    with site.client()._both() as again:
        for server in again:
            with pytest.raises(ValueError, match="id was used before"):
                announce(a, b, server)
    with site.client(0)._call("a") as a, site.client(1)._call("b") as b:
        _upload(a, b, *secure.split(photograph(0)))
        with pytest.raises(ValueError, match="no such request from this client"):
            finish(a)


def test_a_batch_keeps_its_requests_apart(site):
    images = [photograph(number, 15 + number) for number in range(4)]
    pairs = [secure.split(image) for image in images]
    wild = pairs[2][0].words.copy()
    wild[8] += np.random.default_rng(0).integers(0, 1 << 63, wild[8].shape, np.uint64)
    object.__setattr__(pairs[2][0], "words", wild)
    before = site.ready()["a"]
    with ExitStack() as stack:
        calls = [stack.enter_context(site.client(number)._both()) for number in range(6)]
        with site.paused("dealer"):  # so that the rest wait behind the first
            _upload(*calls[5], *secure.split(images[0]))
            _upload(*calls[0], *pairs[0])
            announce(*calls[4], calls[4][0])
            send_share(calls[4][0])
            for number in 1, 2, 3:
                _upload(*calls[number], *pairs[number])
        for number in 0, 1, 3:
            site.check(combined(*calls[number]), images[number])
        with pytest.raises(ValueError, match="no such request"):
            finish(calls[4][0])
        first, second = _answers(*calls[2])
        with pytest.raises(secure.RangeError):
            secure.combine(first["scores"], second["scores"])
        # Nor does a client that ignores the flag learn what the weights make of its input.
        assert not (first["scores"].words + second["scores"].words).any()
    after = site.ready()["a"]
    assert after.batches - before.batches <= 3
    assert after.maskings == before.maskings


def test_a_full_queue_refuses(site):
    with ExitStack() as stack:
        for number, cause in (0, "this client's part of its queue"), (1, "answer: its queue"):
            for _ in range(PER_CLIENT):
                a, b = stack.enter_context(site.client(number)._both())
                announce(a, b, a)
            with pytest.raises(BusyError, match=cause):
                site.client(2 * number).predict(photograph(0))
            if number == 0:
                site.works()
        with pytest.raises(BusyError, match="too many calls"):  # noqa: PT012
            for _ in range(100):
                stack.enter_context(site.client(3)._call("a"))
    site.until(lambda a, b: a.held == b.held == 0)
    site.works()


def test_one_client_cannot_fill_a_small_queue():
    waiting = queue.Queue("a", queue.Limits(queue=2))
    first, second, other = (queue.Request(name, name[0], (1, 1, 3)) for name in ("x1", "x2", "y"))
    with ExitStack() as stack:
        stack.enter_context(waiting.holding(first))
        with pytest.raises(BusyError):
            stack.enter_context(waiting.holding(second))
        stack.enter_context(waiting.holding(other))


def test_batches_are_for_distant_parties_unless_asked_for():
    trips = 0.0002, 0.02
    assert [queue.Limits().batch_for(seconds) for seconds in trips] == [1, 4]
    assert [queue.Limits(batch=2).batch_for(seconds) for seconds in trips] == [2, 2]


def test_the_queue_is_bounded_in_bytes_too():
    waiting = queue.Queue("a", queue.Limits())
    with ExitStack() as stack:
        refusals = []
        for number, client in enumerate("xxxyyzz"):
            try:
                request = queue.Request(str(number), client, (4096, 4096, 3))
                stack.enter_context(waiting.holding(request))
            except BusyError:
                refusals.append(number)
    assert (refusals, waiting.ids()) == ([2, 6], [])
    with pytest.raises(BusyError), waiting.holding(queue.Request("", "", (1, 1, 3), (1 << 28,))):
        pass


@pytest.mark.parametrize(
    ("role", "how"),
    [
        *((role, signal.SIGKILL) for role in ROLES),
        ("a", signal.SIGINT),
        ("b", signal.SIGTERM),
        ("dealer", signal.SIGINT),
    ],
)
def test_a_role_that_ends_is_named_and_can_rejoin(site, role, how):
    before = site.ready()
    with site.client()._both() as (a, b):
        site.processes["dealer"].send_signal(signal.SIGSTOP)  # holds the request in flight
        _upload(a, b, *secure.split(photograph(0)))
        if how != signal.SIGKILL and role == "dealer":
            site.processes["dealer"].send_signal(signal.SIGCONT)
            combined(a, b)
            assert site.stop(role, how) == 0
        else:
            assert site.stop(role, how) == (-how if how == signal.SIGKILL else 0)
            site.processes["dealer"].send_signal(signal.SIGCONT)
            with pytest.raises(secure.PeerError, match=secure.net.faults.named(role)) as caught:
                combined(a, b)
            assert caught.value.role == role
    site.until(lambda a, b: not (a.ready or b.ready))
    with pytest.raises(secure.PeerError) as caught:
        site.client().predict(photograph(0))
    assert caught.value.role == role
    site.start(role)
    for party, status in site.ready().items():
        assert status.maskings == (1 if party == role else before[party].maskings + 1)
    site.works()


def test_a_paused_role_is_named_and_rejoins(site):
    with site.client(timeout=2)._both() as (a, b), site.paused("dealer"):
        _upload(a, b, *secure.split(photograph(0)))
        with pytest.raises(secure.PeerTimeoutError) as caught:  # heartbeats keep it waiting
            combined(a, b)
    assert caught.value.role == "dealer"
    site.ready()
    with site.paused("b"), pytest.raises(secure.PeerTimeoutError, match="party b"):
        site.client(timeout=0.5).predict(photograph(0))
    site.works()


def test_a_server_rejoins_without_its_key_file(site):
    keys = [site.folder / f"{role}.key" for role in "ab"]
    with ExitStack() as stack:
        for key in keys:
            stack.callback(key.rename(key.with_suffix(".old")).rename, key)
        site.stop("dealer")
        site.until(lambda a, b: not (a.ready or b.ready))
        site.start("dealer")
        site.ready()


def test_clients_learn_only_the_role_and_kind_of_a_fault(started, caplog):
    server = Server(started.cluster, "a", started.folder / "a" / PUBLIC)
    server._lose(secure.PeerTimeoutError("b", "last refused 192.0.2.7:4000"))
    assert server._status()["state"] == "not ready: party b did not answer in time"
    assert "192.0.2.7" in caplog.text


def test_a_client_hangs_up_on_the_server_that_did_not_fail(site, monkeypatch):
    said = []

    def spy(channel, **message):
        said.append((channel.peer, message))
        say(channel, **message)

    monkeypatch.setattr("interpkit.secure.serving.client.say", spy)
    text = site.cluster.path.read_text()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        text = text.replace(
            str(site.cluster.members["b"].clients), "{}:{}".format(*closed.getsockname())
        )
        (edited := site.folder / "edited.toml").write_text(text)
        with pytest.raises(secure.PeerError, match="party b"):
            secure.Client(edited).predict(photograph(0))
    assert said == [("a", {})]


def test_a_request_that_one_server_refuses_is_withdrawn_from_the_other(site):
    before = site.ready()["a"].refused
    with site.client()._both() as (a, b):
        say(b.channel, id={"a": a.ticket, "b": "stale"}, shape=(1, 1, 3))
        with pytest.raises(ValueError, match="party b cannot answer"):
            _upload(a, b, *secure.split(photograph(0)))
    site.until(lambda a, b: a.held == 0)
    assert site.ready()["a"].refused == before


def test_a_client_is_not_sent_to_a_dry_run(site, monkeypatch):
    def mismatched(image):
        return secure.split(image)[0], secure.split(image)[1]

    monkeypatch.setattr("interpkit.secure.serving.client.split", mismatched)
    with pytest.raises(secure.RangeError, match="tell the model's owner"):
        site.client().predict(photograph(0))


def test_a_failure_is_heard_during_an_upload(site, monkeypatch):
    def expect(server, state):
        _expect(server, state)
        if (server.channel.peer, state) == ("b", "received"):
            pause.enter_context(site.paused("a"))  # so that the upload never ends
            site.stop("b")

    monkeypatch.setattr("interpkit.secure.serving.client._expect", expect)
    with ExitStack() as pause, pytest.raises(secure.PeerError, match="party b died"):
        site.client().predict(photograph(0, 1024, 1024))
    site.start("b")


def test_servers_with_different_models_say_so(site):
    site.stop("b")
    site.start("b", "--output=mask")
    try:
        site.until(lambda a, b: "serves model" in a.state and "serves model" in b.state)
        with pytest.raises(
            secure.DisagreementError, match=Frozen.load(site.folder / "a", ["mask"]).digest
        ):
            site.client().predict(photograph(0))
    finally:
        site.stop("b")
        site.start("b")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["b", "--role=b", "--output=logits"], "it has ['scores', 'mask']"),
        (["b", "--local", "--output=logits"], "it has ['scores', 'mask']"),
        (["a", "--role=b"], "needs the weights"),
        (["b", "--role=a", "--weights=b/weights.safetensors"], "only party b"),
        (["b", "--role=a", "--key=b.key"], "does not match"),
        (["b", "--role=a", "--clients=a"], "no client's certificate"),
        (["b", "--role=a", "--queue=0"], "from 1 to 1024"),
        (["clients", "--role=a"], "not a folder from `freeze`"),
        (["b", "--local", "--cluster=open.toml"], "stays on loopback"),
        (["b/model.public", "--local", "--cluster=."], "cannot listen on"),
    ],
)
def test_a_mistake_is_found_before_listening(site, monkeypatch, capsys, options, cause):
    monkeypatch.chdir(site.folder)
    Path("open.toml").write_text(
        Path("cluster.toml").read_text().replace("[b]", '[b]\nclients_listen = "0.0.0.0"')
    )
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    monkeypatch.setattr(trial, "start", lambda *_: pytest.fail("it started a role"))
    monkeypatch.setattr("interpkit.secure.serving.server.listen", lambda _: pytest.fail("listened"))
    assert main(["serve", *options]) == 1
    assert cause in capsys.readouterr().err


def test_predict_and_status_commands(site, tmp_path, capsys):
    image, labels = photograph(5, 30, 44), ["cat", "dog \x1b[2J", "owl", "%s", "猫"]
    Image.fromarray(image).convert("RGBA").save(tmp_path / "one.png")
    Image.fromarray(image[..., 0]).save(tmp_path / "grey.png")
    (tmp_path / "bad.jpg").write_text("not an image")
    (tmp_path / "labels").write_text("\r\n".join(labels) + "\r\n")
    cluster = f"--cluster={site.cluster.path}"
    files = [str(tmp_path / name) for name in ("bad.jpg", "gone.png", "one.png", "grey.png")]
    options = [cluster, f"--labels={tmp_path}/labels", f"--masks={tmp_path}/m", f"-o{tmp_path}/o"]
    assert main(["predict", *files, *options]) == 1
    shown, errors = capsys.readouterr()
    assert [line.split(": ")[1] for line in errors.splitlines()] == files[:2]
    wanted = in_the_clear(site.source, image)
    order = [
        ascii(labels[i])[1:-1] if i == 1 else labels[i] for i in np.argsort(-wanted["scores"][0])
    ]
    assert re.sub(r" \(\S+\)", "", shown.splitlines()[1]) == f"  scores: {', '.join(order)}"
    for name, pixels in ("one", image), ("grey", image[..., [0, 0, 0]]):
        with np.load(tmp_path / "o" / f"{name}.npz") as saved:
            site.check(dict(saved), pixels)
    with Image.open(tmp_path / "m" / "one.png") as mask:
        drawn = site.model.preprocessing.mask(wanted["mask"], image.shape)
        assert (np.asarray(mask) == drawn).mean() > 0.99
        assert np.unique(mask).tolist() == [0, 1]
    assert {file.stat().st_mode & 0o77 for file in tmp_path.glob("[mo]/*")} == {0}
    before = Path(files[2]).read_bytes()
    for more in [], ["--overwrite"]:
        assert main(["predict", files[2], cluster, f"--masks={tmp_path}", *more]) == 1
        assert "would replace the input" in capsys.readouterr().err
    assert Path(files[2]).read_bytes() == before
    assert main(["predict", files[2], *options]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert main(["predict", files[2], *options, "--overwrite"]) == 0
    assert main(["predict", files[2], cluster, "--output=scores", f"--masks={tmp_path}/n"]) == 1
    assert "just one image" in capsys.readouterr().err
    assert main(["status", cluster]) == 0
    assert capsys.readouterr().out.count(site.model.digest) == 2
    assert main(["status", f"--cluster={trial.loopback_cluster(tmp_path).path}"]) == 1
    assert "b: cannot connect to party b" in capsys.readouterr().out


@pytest.mark.parametrize(
    "how", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL], ids=["ctrl-c", "hung up", "killed"]
)
def test_a_local_trial_leaves_nothing_behind(started, tmp_path, how):
    command = [sys.executable, "-m", "interpkit", "serve", started.folder / "b", "--local"]
    if how == signal.SIGHUP:
        command += ["--clients", started.folder / "user0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)  # even under nohup
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes) as process:
        try:
            assert process.stdout.readline().startswith("Ready")
            cluster = Cluster.load(process.stdout.readline().split()[-1])
            started.check(secure.Client(cluster).predict(photograph(0)), photograph(0))
            process.send_signal(how)
            # Every role holds these pipes, so they end only when all have.
            log = process.communicate(timeout=PATIENCE)[1]
        finally:
            process.kill()
    assert "Traceback" not in log
    assert all(f"{name} has stopped" in log for name in ("party a", "party b", "the dealer"))
    if how != signal.SIGKILL:
        assert (process.returncode, list(tmp_path.iterdir())) == (0, [])


def held_by(process):
    """Open files, and resident megabytes."""
    folder = Path("/proc", str(process.pid))
    pages = int((folder / "statm").read_text().split()[1])
    return len(list((folder / "fd").iterdir())), pages * os.sysconf("SC_PAGE_SIZE") / 1e6


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc")
def test_soak(site):
    """Each role is killed in its own third of the run, while the other two are measured."""
    outcomes, lock = Counter(), threading.Lock()
    clients = [site.client(number) for number in range(CLIENTS)]

    def work(number, seeds, progress):
        for seed in seeds:
            image = photograph(seed, 15 + seed % 23, 20)  # more sizes than are kept compiled
            try:
                site.check(clients[number].predict(image), image)
                outcome = "right"
            except secure.PeerError as error:
                outcome = error.role
                site.ready()
            with lock:
                outcomes[outcome] += 1
            progress.release()

    def wave(seeds, victim):
        progress = threading.Semaphore(0)
        with ThreadPoolExecutor(CLIENTS) as pool:
            jobs = [pool.submit(work, n, seeds[n::CLIENTS], progress) for n in range(CLIENTS)]
            if victim:
                for _ in range(len(seeds) // 3):
                    assert progress.acquire(timeout=PATIENCE)
                site.stop(victim)
                site.start(victim)
            for job in jobs:
                job.result()
        site.ready()

    def settled(role):
        """The least of a few looks, since a connection that has just ended may still be open."""
        looks = [time.sleep(0.03) or held_by(site.processes[role]) for _ in range(5)]
        return np.min(looks, 0)

    kills = max(SOAK // 250, 1)  # of each role
    waves = iter(np.array_split(np.arange(SOAK), len(ROLES) * (kills + 1)))
    for victim in ROLES:
        failures = Counter(outcomes)
        wave(next(waves), None)
        assert (outcomes - failures).keys() == {"right"}
        before = {role: settled(role) for role in ROLES if role != victim}
        for _ in range(kills):
            wave(next(waves), victim)
        assert (outcomes - failures).keys() <= {"right", victim}
        for role, (files, memory) in before.items():
            now = settled(role)
            print(role, f"files: {files:.0f} to {now[0]:.0f}; MB: {memory:.0f} to {now[1]:.0f}")
            assert now[0] <= files
            assert now[1] < memory + 10
    print(dict(outcomes))
    assert outcomes.total() == SOAK
    assert SOAK > outcomes["right"] >= SOAK - len(ROLES) * kills * 2 * CLIENTS
