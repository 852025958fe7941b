"""The rate of `run` on links to a store that is 20 ms away, beside its rate on inline images.

python -m benchmarks.links DATA [--rounds 7] [--images 1500]
"""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.report import print_table
from benchmarks.throughput import WEIGHTS, fitted, loaded, spread, through_kafka
from connectors.remote.links import Links
from tests.services.broker import create_topic, kafka
from tests.services.processes import driftwhy_run
from tests.services.stores import BUCKET, Relay, s3_environment, seaweed

DELAY_S = 0.02
PREFIX = f"s3://{BUCKET}/faces"


def round_trip_ms(link: str) -> float:
    """The median time that one fetch takes when no other is under way."""
    links = Links([PREFIX])
    times = []
    for _ in range(21):
        began = time.perf_counter()
        links.fetch(link)
        times.append(1000 * (time.perf_counter() - began))
    return median(times)


def compare(options: argparse.Namespace, folder: Path, stack: ExitStack) -> dict[str, str]:
    faces = options.data / "faces"
    baseline = fitted(faces, options.model, folder, "--device", "cpu", "--no-rehearse")
    inline = loaded(faces, folder, "calm")[: options.images]
    linked = [replace(record, image=f"{PREFIX}/{record.id}".encode()) for record in inline]

    (folder / "store").mkdir()
    store = stack.enter_context(seaweed(folder / "store"))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda record: store.bucket.put(f"faces/{record.id}", record.read()), inline))
    network = stack.enter_context(closing(Relay(store.port, DELAY_S)))
    os.environ.update(s3_environment(network.port))
    one_fetch_ms = round_trip_ms(linked[0].read().decode())

    brokers = stack.enter_context(kafka(folder))
    topic = create_topic(brokers)
    flags = ["--links", PREFIX, "--state", folder / "state", "--device", "cpu"]
    daemon = stack.enter_context(driftwhy_run(folder, baseline, brokers, topic, *flags))
    rounds = []
    for number in range(options.rounds):
        # The two take turns at going first, so that neither always meets the warmer machine.
        step = 1 if number % 2 else -1
        rates = [through_kafka(daemon, brokers, topic, sent) for sent in (inline, linked)[::step]]
        rounds.append(rates[::step])
    n_sent = 2 * options.rounds * len(inline)
    on_inline, on_links = np.transpose(rounds)
    return {
        "one fetch alone, ms": f"{one_fetch_ms:.0f}",
        "inline, images/s": f"{median(on_inline):.0f}",
        "links, images/s": f"{median(on_links):.0f}",
        "links over inline": spread(on_links / on_inline),
        "observed of sent": f"{daemon.status()['images']} of {n_sent}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with faces/images and its table")
    parser.add_argument("--model", choices=WEIGHTS, default="resnet18")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--images", type=int, default=1500, help="the images in each backlog")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        figures = compare(options, Path(scratch), stack)
    print_table(["links", options.model], (list(row) for row in figures.items()))


if __name__ == "__main__":
    main()
