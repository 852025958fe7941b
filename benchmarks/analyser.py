"""One `run --encoded` beside that of a released commit, and its cost as the reference grows.

python -m benchmarks.analyser DATA
"""

import argparse
import io
import os
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.capacity import REFERENCE, Pool
from benchmarks.report import print_table
from benchmarks.throughput import spread
from connectors.kafka.client import Cluster
from connectors.kafka.ordered_producer import OrderedProducer
from monitor.data import serialization
from monitor.data.observation import Observations
from tests.replay import Replay, in_memory
from tests.services.broker import create_topic, kafka
from tests.services.processes import Daemon, fetch, free_port, running, wait_for

ROOT = Path(__file__).parents[1]
RELEASED = "3169472"
ROUNDS = 3
BACKLOG = 30_000
DRIFTED_SHARE = 0.15


def released_source(folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", RELEASED], check=True, capture_output=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder / "released", filter="data")
    return folder / "released"


@contextmanager
def analyser(source: Path, pool: Pool, folder: Path, brokers: str, topic: str) -> Iterator[Daemon]:
    """Fit a baseline and run on it, both with the code in `source`."""
    where = {"cwd": source, "env": os.environ | {"PYTHONPATH": str(source)}}
    command = [sys.executable, "-m", "monitor"]
    file = folder / f"{topic}.obs"
    state = {"observations": pool.reference().to_state(), "encoder": pool.spec.model_dump()}
    with patch.object(serialization, "FORMAT", 2):
        serialization.write(file, "observations", state)
    baseline = folder / f"{topic}.baseline"
    model = ["--model", pool.spec.model] if source != ROOT else []
    subprocess.run([*command, "fit", file, *model, "--out", baseline], check=True, **where)

    address = f"127.0.0.1:{free_port()}"
    command += ["run", baseline, "--brokers", brokers, "--topic", topic, "--listen", address]
    command += ["--encoded", "--state", folder / f"{topic}.state", "--max-lag", 0]
    log = folder / f"{topic}.log"
    with running(command, log, lambda: fetch(f"http://{address}/readyz"), **where) as process:
        yield Daemon(process, address, log)


def work_off(daemon: Daemon, producer: OrderedProducer, pool: Pool, share: float) -> float:
    """The rate through a backlog that was sent while the daemon was paused."""

    def n_observed() -> float:
        return daemon.metric("driftwhy_images_total", outcome="observed")

    before = n_observed()
    with daemon.paused():
        for message in pool.messages(BACKLOG, share):
            producer.deliver(**message)
    began = time.perf_counter()
    wait_for("the last image", lambda: n_observed() >= before + BACKLOG, seconds=300, pause=0.25)
    rate = BACKLOG / (time.perf_counter() - began)
    assert daemon.metric("driftwhy_incident_open") == bool(share)
    # The last refits must not run in the other's turn.
    time.sleep(8 if share else 0)
    return rate


def against_released(faces: Path, folder: Path, brokers: str) -> list[list[str]]:
    pool = Pool(faces, "resnet50")
    with ExitStack() as stack:
        contestants = []
        for source in (ROOT, released_source(folder)):
            topic = create_topic(brokers, bytes_kept=2 << 30)
            daemon = stack.enter_context(analyser(source, pool, folder, brokers, topic))
            producer = OrderedProducer(Cluster(brokers), topic, threading.Event())
            contestants.append((daemon, stack.enter_context(closing(producer))))
        rows = []
        for title, share in (("while normal", 0), ("during an incident", DRIFTED_SHARE)):
            rounds = [[work_off(*one, pool, share) for one in contestants] for _ in range(ROUNDS)]
            now, released = np.transpose(rounds)
            rates = [f"{median(now):,.0f}", f"{median(released):,.0f}"]
            rows.append([title, *rates, spread(now / released)])
    return rows


def blended(pool: Pool, size: int) -> Observations:
    """There are too few faces for a large reference, so each embedding is the mean of two."""
    first = pool.draw(size)
    return replace(first, embeddings=(first.embeddings + pool.draw(size).embeddings) / 2)


def microseconds_per_image(pool: Pool, n_reference: int) -> float:
    classes = [str(number) for number in range(pool.draw(1).probabilities.shape[1])]
    replay = Replay(in_memory(blended(pool, n_reference), classes))
    stream = blended(pool, REFERENCE)
    began = time.process_time()
    replay.update(stream, finish=False)
    return 1e6 * (time.process_time() - began) / len(stream)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    faces = parser.parse_args().data / "faces"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with kafka(folder) as brokers:
            rows = against_released(faces, folder, brokers)
    print_table(["observations a second", "now", RELEASED, "ratio"], rows)

    with threadpool_limits(1):
        small, large = (microseconds_per_image(Pool(faces, "resnet50"), n) for n in (2000, 20_000))
    header = ["µs an image, with a reference of 2,000", "of 20,000", "ratio"]
    print_table(header, [[f"{small:.0f}", f"{large:.0f}", f"{large / small:.1f}"]])


if __name__ == "__main__":
    main()
