"""Observations drawn from known distributions, and ways for them to drift."""

from dataclasses import replace

import numpy as np

from monitor.observation import PROPERTIES, Observations, objects

DIMENSIONS = 40


def images(count, seed, drift=None, share=0.2):
    """Normal images have hats and have beards, but never both. Drifted ids start with "d"."""
    random = np.random.default_rng(seed)
    drifted = random.random(count) < (share if drift else 0)
    confidence = random.uniform(0.5, 1, count)
    probabilities = random.permuted(np.column_stack([confidence, 1 - confidence]), axis=1)
    concepts = [
        {
            "hat": int(kind == 0),
            "beard": int(kind in (1, 2)),
            "mask": 0,
            "colour": ("red", "green", "blue")[random.integers(3)],
            "age": float(random.integers(20, 60)),
            **{f"noise{i}": bool(flag) for i, flag in enumerate(random.random(5) < 0.3)},
        }
        for kind in random.integers(6, size=count)
    ]
    batch = Observations(
        topics=objects([""] * count),
        positions=np.zeros((count, 3), dtype=np.int64),
        ids=objects(f"{'d' if flag else 'n'}{seed}-{i}" for i, flag in enumerate(drifted)),
        keys=objects(f"camera{i}" for i in random.integers(3, size=count)),
        times=1.7e9 + 10_000 * seed + np.arange(count),
        digests=random.integers(2**62, size=count),
        embeddings=random.normal(size=(count, DIMENSIONS)).astype(np.float32),
        kernel_norms=random.random((count, 4), dtype=np.float32),
        probabilities=probabilities.astype(np.float32),
        properties=random.normal(size=(count, len(PROPERTIES))).astype(np.float32),
        labels=objects([None] * count),
        concepts=objects(concepts),
    )
    for row in np.flatnonzero(drifted):
        drift(batch, row)
    return batch


def stream(*parts):
    return Observations.concatenate(parts)


def is_drifted(batch):
    return np.array([id.startswith("d") for id in batch.ids])


def without(batch, *names):
    rows = ({k: v for k, v in row.items() if k not in names} for row in batch.concepts)
    return replace(batch, concepts=objects(rows))


def supplied(**values):
    return lambda batch, row: batch.concepts[row].update(values)


bearded_hats = supplied(hat=1, beard=1)


def moved(batch, row):
    batch.embeddings[row, :4] += 2.5


def blurred(batch, row):
    batch.properties[row, PROPERTIES.index("sharpness")] -= 9


def unsure(batch, row):
    batch.probabilities[row] = 0.5


def together(*drifts):
    return lambda batch, row: [drift(batch, row) for drift in drifts]
