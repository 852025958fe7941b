"""A permutation test of whether two sets of images differ. It is exact at any size."""

import numpy as np

from monitor.data.concepts import concept_table, key_concepts, supplied_concepts
from monitor.data.observation import Observations
from monitor.drift.reference.twins import distances_between, to_points
from rules.rates import two_sample_llr

PERMUTATIONS = 1999
# Each property is cut at these quantiles of both sets together.
QUANTILES = np.linspace(0.05, 0.95, 19)


def p_value(reference: Observations, images: Observations) -> float:
    """The chance of so large a difference, if the images had been dealt to the sets at random.

    There are two statistics, and Bonferroni's correction pays for the second. One is the energy
    distance between the embeddings. The other is the largest log-likelihood ratio of any concept
    or cut of a property, as in Westfall and Young's max-T method.

    Examples
    --------
    >>> from monitor.demo.observations import example_batch
    >>> dry = example_batch(30, seed=0).observations
    >>> p_value(dry, example_batch(30, rain=0.8).observations)
    0.001
    """
    both = Observations.concatenate([reference, images])
    # Each row marks the images of the second set. The first row is the true one.
    sides = np.tile(np.arange(len(both)) >= len(reference), (1 + PERMUTATIONS, 1))
    sides[1:] = np.random.default_rng(0).permuted(sides[1:], axis=1)
    sides = sides.astype(np.float32)

    statistics = (_energy_distances(both, sides), _largest_llrs(both, sides))
    smallest = min(np.mean(values >= values[0]) for values in statistics)
    return min(len(statistics) * float(smallest), 1)


def _energy_distances(both: Observations, sides: np.ndarray) -> np.ndarray:
    points = to_points(both.embeddings)
    n_second = sides[0].sum()
    weights = sides / n_second - (1 - sides) / (len(both) - n_second)
    return -np.vecdot(weights @ distances_between(points, points), weights)


def _largest_llrs(both: Observations, sides: np.ndarray) -> np.ndarray:
    table = _events(both)
    is_hit = (table == 1).astype(np.float32)
    is_known = (~np.isnan(table)).astype(np.float32)
    second = (sides @ is_hit, sides @ is_known)
    first = ((1 - sides) @ is_hit, (1 - sides) @ is_known)
    return np.maximum(two_sample_llr(*second, *first), two_sample_llr(*first, *second)).max(axis=1)


def _events(both: Observations) -> np.ndarray:
    """Yes/no events of each image, which are defined without regard to its set."""
    concepts = concept_table([*supplied_concepts(both, both), *key_concepts(both, both)], both)
    columns = [concepts]
    for values in both.properties.T:
        cuts = np.quantile(np.nan_to_num(values), QUANTILES)
        columns.append(np.where(np.isnan(values)[:, None], np.nan, values[:, None] > cuts))
    return np.hstack(columns)
