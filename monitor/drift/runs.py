"""Runs of near-identical frames, as video has. A run is one piece of evidence."""

from dataclasses import dataclass, field, replace

import numpy as np

from monitor.archive import Tree
from monitor.observation import Observations, objects

# Frames are near-identical when they are closer than this share of unrelated pairs are.
NEAR_QUANTILE = 0.002
PAIRS = 8000
# Frames of a run differ far less in their properties than in their embeddings.
PROPERTY_WEIGHT = 3
# A key or class with this share of the reference is more than one run.
LARGE_GROUP = 0.02
# Images without a key may come from this many cameras in turn. A key has one run at a time.
KEYLESS_RUNS = 8
MAX_KEYS = 1000
# A near-identical frame is a repeat only while most of a key's last few frames were such. Stills
# that happen to be alike then count, as they should.
MOMENTUM = 0.75


@dataclass(frozen=True, eq=False)
class Likeness:
    """A distance between images, by embedding and properties alike, and how little is near.

    A heavy blur makes all embeddings alike, and it takes the properties to tell those images apart.
    """

    weights: np.ndarray
    near: float  # squared

    @classmethod
    def fit(cls, reference: Observations) -> "Likeness":
        first, second = _unrelated_pairs(reference)
        squares = np.square(_joined(reference[first]) - _joined(reference[second]))
        width = reference.embeddings.shape[1]
        usual = np.quantile(squares[:, width:], 0.75, axis=0)
        properties = PROPERTY_WEIGHT * _inverse(usual) / max(np.count_nonzero(usual), 1)
        embedding = np.full(width, _inverse(np.median(squares[:, :width].sum(axis=1))))
        weights = np.concatenate([embedding, properties]).astype(np.float32)
        return cls(np.sqrt(weights), float(np.quantile(squares @ weights, NEAR_QUANTILE)))

    def __call__(self, observations: Observations) -> np.ndarray:
        return _joined(observations) * self.weights


@dataclass
class _Camera:
    centres: np.ndarray  # of its latest runs, the oldest first
    lengths: list[int] = field(default_factory=list)
    leaders: list[str] = field(default_factory=list)  # the id of each run's first frame
    video: float = 0.0  # the share of its last few frames that were near a run


class Runs:
    def __init__(self, likeness: Likeness) -> None:
        self._likeness = likeness
        self._cameras: dict[str | None, _Camera] = {}
        self.longest = 1

    def see(self, observations: Observations) -> np.ndarray:
        """Return the id of the frame that each image repeats, or None for one that is fresh."""
        points = self._likeness(observations)
        return objects(map(self._place, points, observations.keys, observations.ids))

    def longer_than(self, frames: int) -> list[str | None]:
        """Return the keys whose run has lasted so long."""
        return [key for key, camera in self._cameras.items() if max(camera.lengths) > frames]

    def state(self) -> Tree:
        cameras = enumerate(self._cameras.items())
        return {
            str(i): {
                "key": key,
                "centres": camera.centres.copy(),
                "rest": [list(camera.lengths), list(camera.leaders), camera.video],
            }
            for i, (key, camera) in cameras
        }

    def restore(self, state: Tree) -> None:
        stored = (state[str(i)] for i in range(len(state)))
        self._cameras = {c["key"]: _Camera(c["centres"].copy(), *c["rest"]) for c in stored}

    def _place(self, point: np.ndarray, key: str | None, id: str) -> str | None:
        camera = self._cameras.pop(key, None) or _Camera(point[None][:0])
        self._cameras[key] = camera
        if len(self._cameras) > MAX_KEYS:
            del self._cameras[next(iter(self._cameras))]
        gaps = camera.centres - point
        distances = np.vecdot(gaps, gaps).tolist()
        near = min(distances, default=np.inf) <= self._likeness.near
        camera.video = MOMENTUM * camera.video + (1 - MOMENTUM) * near
        if not near:
            start = max(len(distances) + 1 - (KEYLESS_RUNS if key is None else 1), 0)
            camera.centres = np.concatenate([camera.centres[start:], point[None]])
            camera.lengths = [*camera.lengths[start:], 1]
            camera.leaders = [*camera.leaders[start:], id]
            return None
        run = distances.index(min(distances))
        length, leader = camera.lengths.pop(run) + 1, camera.leaders.pop(run)
        centre = camera.centres[run] + (point - camera.centres[run]) / np.float32(length)
        camera.centres[run:] = [*camera.centres[run + 1 :], centre]
        camera.lengths.append(length)
        camera.leaders.append(leader)
        self.longest = max(self.longest, length)
        return leader if camera.video >= 0.5 else None


def one_per_run(reference: Observations) -> tuple[Observations, int]:
    """Return a frame of each run, one that the lens has read if there is one, and the longest."""
    runs, order = Runs(Likeness.fit(reference)), np.argsort(reference.times, kind="stable")
    numbered = replace(reference, ids=objects(map(str, range(len(reference)))))
    leaders = np.concatenate([runs.see(numbered[part]) for part in np.array_split(order, 50)])
    kept = {row: row for row, leader in zip(order, leaders, strict=True) if leader is None}
    read = reference.read
    for row, leader in zip(order, leaders, strict=True):
        if leader is not None and read[row]:
            kept[int(leader)] = row
    return reference[np.sort(list(kept.values()))], runs.longest


def _unrelated_pairs(reference: Observations) -> tuple[np.ndarray, np.ndarray]:
    """Pair images that are far apart in time, but of one key and class where there are enough.

    Else the images of a folder that is sorted by class would pass for frames.
    """
    groups = np.zeros(len(reference), dtype=int)
    for column in (reference.keys.astype(str), reference.probabilities.argmax(axis=1)):
        codes = groups * len(groups) + np.unique(column, return_inverse=True)[1]
        _, finer, sizes = np.unique(codes, return_inverse=True, return_counts=True)
        large = sizes[finer] >= LARGE_GROUP * len(groups)
        groups = np.where(large, finer + groups.max() + 1, groups)
    order, random = np.lexsort((reference.times, groups)), np.random.default_rng(0)
    first, groups = random.integers(len(order), size=PAIRS), groups[order]
    start, end = (np.searchsorted(groups, groups[first], side) for side in ("left", "right"))
    offset = ((end - start) * random.uniform(0.3, 0.5, PAIRS)).astype(int)
    second = start + (first - start + offset) % (end - start)
    enough = end - start >= LARGE_GROUP * len(order)
    return order[first[enough]], order[second[enough]]


def _joined(observations: Observations) -> np.ndarray:
    return np.hstack([observations.embeddings, np.nan_to_num(observations.properties)])


def _inverse(values: np.ndarray) -> np.ndarray:
    """Zero for what never varies."""
    return np.where(values > 0, 1 / np.maximum(values, 1e-30), 0)
