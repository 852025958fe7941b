"""`driftwhy demo`."""

import os
import random
import sys
import tempfile
import webbrowser
from pathlib import Path

from connectors.errors import InputError
from connectors.kafka.client import Cluster
from connectors.kafka.send import send
from monitor.commands import fit, replay
from monitor.demo import model
from monitor.demo.scenes import CLASSES, SHARE, write_scenes
from monitor.demo.traffic import traffic
from monitor.encoding.weights import write_weights
from monitor.settings.commands import DemoSettings, FitSettings, ReplaySettings

REFERENCE, CLEAN, DRIFTING = 1500, 600, 800


def main(settings: DemoSettings) -> int:
    if settings.send and settings.brokers and settings.topic:
        send(Cluster(settings.brokers), settings.topic, traffic())
        return 0
    if settings.keep and settings.keep.exists():
        raise InputError(f"{settings.keep} exists; choose another --keep, or remove it")
    place = settings.report or settings.keep or Path(tempfile.mkdtemp(prefix="driftwhy-demo-"))
    page = (settings.report or place / "incident.html").absolute()
    with tempfile.TemporaryDirectory() as scratch:
        status = _demonstrate(settings.keep or Path(scratch), page)
    print(f"\n4. The incident page, with pictures: {page.as_uri()}")
    # Without a display, a text browser would take over the terminal.
    if sys.stdout.isatty() and (sys.platform != "linux" or os.environ.get("DISPLAY")):
        webbrowser.open(page.as_uri())
    return status


def _demonstrate(folder: Path, page: Path) -> int:
    chance = random.Random(0)
    print("1. Drawing road scenes and training a small CNN to tell cars from trucks.", flush=True)
    reference = write_scenes(folder / "reference", [False] * REFERENCE, chance)
    network, accuracy = model.train(chance)
    write_weights(network.state_dict(), folder / "weights.safetensors")
    print(f"It is right on {accuracy:.0%} of new scenes.")

    print("\n2. Fitting a baseline. The reference has nights and rain, but never both.", flush=True)
    fit.main(
        FitSettings(
            images=folder / "reference",
            table=reference,
            model=model.FACTORY,
            weights=folder / "weights.safetensors",
            classes=list(CLASSES),
            out=folder / "baseline",
            **model.PREPROCESSING.model_dump(),
        )
    )

    print(f"\n3. Streaming. From image {CLEAN} on, {SHARE:.0%} are rainy nights.", flush=True)
    drifted = [False] * CLEAN + [chance.random() < SHARE for _ in range(DRIFTING)]
    stream = write_scenes(folder / "stream", drifted, chance)
    return replay.main(
        ReplaySettings(
            baseline=folder / "baseline", images=folder / "stream", table=stream, report=page
        )
    )
