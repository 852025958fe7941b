"""Starting real programs on loopback, and waiting for them."""

import json
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager


class MissingProgramError(Exception):
    pass


def program(*names):
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    raise MissingProgramError(f"{' or '.join(names)} is not on PATH")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def fetch(url):
    with urllib.request.urlopen(url, timeout=5) as response:
        return response.read().decode()


def wait_for(what, condition, seconds=120):
    """Return the condition's first true value. A refused connection counts as not yet."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if value := condition():
                return value
        except OSError:
            pass
        time.sleep(0.2)
    raise TimeoutError(f"waited {seconds} s for {what}")


@contextmanager
def running(command, log, is_up):
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output)
    try:
        wait_for(f"{command[0]} to start", lambda: process.poll() is not None or is_up())
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        process.kill()
        process.wait()


class Daemon:
    def __init__(self, process, address, log):
        self.process, self.address, self.log = process, address, log

    def get(self, path):
        return fetch(f"http://{self.address}{path}")

    def status(self):
        return json.loads(self.get("/api/status"))


@contextmanager
def driftwhy_run(folder, baseline, brokers, topic, *flags, probe="/readyz"):
    address = f"127.0.0.1:{free_port()}"
    log = folder / f"driftwhy-{address.rpartition(':')[2]}.log"
    command = [sys.executable, "-m", "monitor", "run", baseline, "--brokers", brokers]
    command += ["--topic", topic, "--listen", address, *flags]
    with running(command, log, lambda: fetch(f"http://{address}{probe}")) as process:
        yield Daemon(process, address, log)
