"""How often an outcome holds, and whether it holds more often in one sample than in another.

An array of outcomes has 1 for a hit, 0 for a miss and NaN where the outcome is unknown.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import rel_entr
from scipy.stats import hypergeom


def count(outcomes: np.ndarray) -> tuple[int, int]:
    """The number of hits, and the number of known outcomes.

    Examples
    --------
    >>> count(np.array([1, 0, 0, np.nan]))
    (1, 3)
    """
    n_hits = int(np.count_nonzero(outcomes == 1))
    n_known = outcomes.size - int(np.count_nonzero(np.isnan(outcomes)))
    return n_hits, n_known


def rate(outcomes: np.ndarray) -> float:
    """The share of hits among known outcomes, or 0 when none is known.

    Examples
    --------
    >>> rate(np.array([1, 0, np.nan]))
    0.5
    """
    n_hits, n_known = count(outcomes)
    return n_hits / max(n_known, 1)


def binomial_llr(n_hits: ArrayLike, n_trials: ArrayLike, expected_rate: ArrayLike) -> np.ndarray:
    """Log-likelihood ratio of an observed rate against an expected one, in nats.

    It is two-sided: a rate that is too low scores above zero as well.

    Parameters
    ----------
    n_hits
        How often the event occurred.
    n_trials
        The number of rows whose outcome is known.
    expected_rate
        The event's rate under the null hypothesis, from 0 to 1.

    Examples
    --------
    >>> binomial_llr([10, 20], 100, 0.1).round(2)
    array([0.  , 4.44])
    """
    n_misses = np.maximum(np.subtract(n_trials, n_hits), 0)
    expected_hits = np.multiply(n_trials, expected_rate)
    expected_misses = np.maximum(np.subtract(n_trials, expected_hits), 1e-9)
    return rel_entr(n_hits, expected_hits) + rel_entr(n_misses, expected_misses)


def two_sample_llr(
    n_hits: ArrayLike, n_trials: ArrayLike, other_hits: ArrayLike, other_trials: ArrayLike
) -> np.ndarray:
    """Log-likelihood ratio that one sample's rate is above another's, in nats.

    It is half the G statistic, and one-sided: it is 0 unless the first rate is the higher.

    Parameters
    ----------
    n_hits, n_trials
        The hits and the known outcomes of the first sample.
    other_hits, other_trials
        The same for the second sample.

    Examples
    --------
    >>> two_sample_llr([15, 1], 100, 10, 1000).round(1)
    array([21.,  0.])
    """
    pooled_rate = np.add(n_hits, other_hits) / np.maximum(np.add(n_trials, other_trials), 1)
    first_llr = binomial_llr(n_hits, n_trials, pooled_rate)
    other_llr = binomial_llr(other_hits, other_trials, pooled_rate)
    is_higher = np.multiply(n_hits, other_trials) > np.multiply(other_hits, n_trials)
    return np.where(is_higher, first_llr + other_llr, 0.0)


def fisher_p_value(n_hits: int, n_trials: int, other_hits: int, other_trials: int) -> float:
    """The one-sided p-value of Fisher's exact test that one sample's rate is above another's.

    Parameters
    ----------
    n_hits, n_trials
        The hits and the known outcomes of the first sample.
    other_hits, other_trials
        The same for the second sample.

    Examples
    --------
    >>> round(fisher_p_value(3, 3, 0, 3), 2)
    0.05
    """
    if n_hits == 0 or other_trials == 0:
        return 1.0
    total_trials = n_trials + other_trials
    total_hits = n_hits + other_hits
    return float(hypergeom.sf(n_hits - 1, total_trials, total_hits, n_trials))
