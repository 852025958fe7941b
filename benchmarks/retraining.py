"""What the first rows of an export teach a retrained head, in three orders.

python -m benchmarks.retraining DATA
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.metrics import euclidean_distances

from benchmarks.cases import Case, read_cases, recording, tightly_cropped_cells, without_labels
from benchmarks.faults import OTHER_CASES
from benchmarks.report import print_table
from monitor.data.observation import Observations
from monitor.drift.reference.twins import to_points
from tests.replay import Replay, in_memory

CASES = ("cells-new-type", "cells-mono-after-poly")
SIZES = (20, 60, 120)
SEEDS = 100
HELD_OUT = 1 / 3


def varied_rows(embeddings: np.ndarray, count: int) -> list[int]:
    """Choose rows such that every image is near a chosen one, by greedy facility location.

    Each row is the one that most lowers the sum of all images' distances to their nearest choice.
    """
    distances = euclidean_distances(to_points(embeddings))
    to_nearest = np.full(len(distances), np.inf, distances.dtype)
    rows: list[int] = []
    for _ in range(min(count, len(distances))):
        totals = np.minimum(distances, to_nearest).sum(axis=1)
        totals[rows] = np.inf
        rows.append(int(totals.argmin()))
        to_nearest = np.minimum(to_nearest, distances[rows[-1]])
    return rows


def exported_scores(case: Case, stream: Observations) -> np.ndarray:
    """Each image's score in the export, or NaN if it is not exported."""
    recorded = recording(case.folder, case.resize)
    replay = Replay(in_memory(recorded.reference(case.reference), recorded.classes))
    replay.update(without_labels(stream))
    scores: dict[str, float] = {}
    for refit in replay.refits:
        ids = refit.window.observations.ids
        rows = refit.explanation.localised
        scores |= dict.fromkeys(ids, np.nan)
        scores |= dict(zip(ids[rows], refit.explanation.probabilities[rows], strict=True))
    return np.array([scores.get(name, np.nan) for name in stream.ids])


def retrained_accuracy(case: Case, added: Observations, test: Observations) -> float:
    recorded = recording(case.folder, case.resize)
    training = Observations.concatenate([recorded.observations[recorded.is_training], added])
    head = clone(recorded.head).fit(training.embeddings, training.labels.astype(str))
    return head.score(test.embeddings, test.labels.astype(str))


def table_rows(case: Case) -> Iterator[list[object]]:
    recorded = recording(case.folder, case.resize)
    stream = recorded.observations[recorded.rows(case.watched)]
    scores = exported_scores(case, stream)
    accuracies = defaultdict(list)
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        is_test = random.random(len(stream)) < HELD_OUT
        offered = np.flatnonzero(~is_test & ~np.isnan(scores))
        orders = {
            "random": random.permutation(offered),
            "surest": offered[np.argsort(-scores[offered], kind="stable")],
            "varied": offered[varied_rows(stream.embeddings[offered], max(SIZES))],
        }
        for name, rows in orders.items():
            for size in SIZES:
                accuracy = retrained_accuracy(case, stream[rows[:size]], stream[is_test])
                accuracies[name, size].append(100 * accuracy)

    for size in SIZES:
        by_chance = np.array(accuracies["random", size])
        gains = [accuracies[name, size] - by_chance for name in ("surest", "varied")]
        cells = [f"{gain.mean():+.1f} ± {gain.std(ddof=1) / SEEDS**0.5:.1f}" for gain in gains]
        yield [case.name, size, f"{by_chance.mean():.1f}%", *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds streams/")
    data = parser.parse_args().data
    cases = [c for c in [*read_cases(data), *read_cases(data, OTHER_CASES)] if c.name in CASES]
    cases.insert(0, tightly_cropped_cells(data))
    header = ["case", "images added", "random order", "surest first", "varied"]
    print_table(header, (row for case in cases for row in table_rows(case)))


if __name__ == "__main__":
    main()
