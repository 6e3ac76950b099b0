"""A frozen model whose three roles are processes on loopback."""

import os
import shutil
import signal
import time
from contextlib import contextmanager

import pytest
from tiny_model import STEPS, assert_close, in_the_clear, photograph, tiny_model

from interpkit import secure
from interpkit.secure.net import ROLES
from interpkit.secure.net.certificates import generate_key
from interpkit.secure.serving import freeze, trial
from interpkit.secure.serving.client import _answers
from interpkit.secure.serving.frozen import PUBLIC

TIMEOUT = 3
PATIENCE = 60  # for what must happen, on a machine that may be busy
QUEUE, PER_CLIENT = 12, 6
CLIENTS = 8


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


def combined(a, b):
    first, second = _answers(a, b)
    return {name: secure.combine(first[name], second[name]) for name in first}
