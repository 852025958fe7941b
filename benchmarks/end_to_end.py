"""One subgroup scenario through real Kafka, `run`, Prometheus and Alertmanager, to a webhook.

Alertmanager keeps its default intervals, so this takes about ten minutes. It needs the programs
that `make test` uses.

python -m benchmarks.end_to_end DATA
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import timm
import torch
from safetensors.torch import save_file

from benchmarks.data import MODEL, attributes
from benchmarks.streams import Scenario, Split, read_scenarios, split, stream
from monitor.observation import Observations
from tests.services.alerting import alerting
from tests.services.broker import create_topic, kafka
from tests.services.processes import driftwhy_run, wait_for

PATIENCE_S = 600


def driftwhy(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "monitor", *map(str, arguments)], check=True)


def source(scenario: Scenario, images: Observations, table: Path) -> list[object]:
    """Write the table that selects these images, and return the arguments that name them."""
    attributes(scenario.folder).set_index("file").loc[images.ids].to_csv(table)
    return [scenario.folder / "images", "--table", table, "--label", scenario.target]


def write_weights(parts: Split, path: Path) -> None:
    state = timm.create_model(MODEL.removeprefix("timm:"), pretrained=True).state_dict()
    state["fc.weight"] = torch.tensor(parts.head.coef_, dtype=torch.float32).contiguous()
    state["fc.bias"] = torch.tensor(parts.head.intercept_, dtype=torch.float32)
    save_file(state, path)


def run(scenario: Scenario, folder: Path) -> None:
    parts = split(scenario, seed=0, reference=2500)
    images, _, end = stream(parts, seed=0, share=0.15, before=500, during=1000, after=600)
    write_weights(parts, folder / "weights")
    reference = source(scenario, parts.reference, folder / "reference.csv")
    driftwhy(
        "fit", *reference, "--model", MODEL, "--weights", folder / "weights", "--out", folder / "b"
    )
    with kafka(folder) as brokers:
        topic = create_topic(brokers, name=scenario.folder.name)
        to_topic = ["--brokers", brokers, "--topic", topic]
        with (
            driftwhy_run(folder, folder / "b", brokers, topic) as daemon,
            alerting(folder, daemon.address, route={}) as notifications,
        ):
            began = time.monotonic()
            driftwhy("send", *source(scenario, images[:end], folder / "drift.csv"), *to_topic)
            (alert,) = wait_for("the alert", lambda: notifications, PATIENCE_S)[0]["alerts"]
            print(f"First notification, {time.monotonic() - began:.0f} s after sending began:")
            print(alert["annotations"]["summary"], alert["annotations"]["description"], sep="\n")
            driftwhy("send", *source(scenario, images[end:], folder / "calm.csv"), *to_topic)
            wait_for(
                "the resolution", lambda: notifications[-1]["status"] == "resolved", PATIENCE_S
            )
            print(f"Resolved notification after {time.monotonic() - began:.0f} s.")
            print(f"The drift ran from image 500 to {end}. {len(notifications)} notifications.")
            for incident in daemon.status()["incidents"]:
                print({key: incident[key] for key in ("onset", "detected_at", "resolved_at")})
    if scenario.cause not in alert["annotations"]["summary"]:
        raise SystemExit(f"the first notification does not name {scenario.cause}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds scenarios.csv")
    parser.add_argument("--scenario", default="men_with_earrings")
    options = parser.parse_args()
    subgroups = {s.name: s for s in read_scenarios(options.data) if s.kind == "subgroup"}
    if options.scenario not in subgroups:
        parser.error(f"--scenario must be one of {', '.join(subgroups)}")
    with tempfile.TemporaryDirectory() as folder:
        run(subgroups[options.scenario], Path(folder))


if __name__ == "__main__":
    main()
