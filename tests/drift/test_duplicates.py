"""Runs of near-identical frames."""

import numpy as np
import pytest

from monitor.drift.duplicates import REPEAT_DISTANCE, NearDuplicateFilter


@pytest.mark.parametrize("source", ["gate", None])
def test_a_scene_whose_noise_is_near_the_limit_is_not_many_runs(source):
    random = np.random.default_rng(0)
    scenes = random.normal(size=(40, 4)).repeat(30, axis=0) * 10
    # Two frames of one scene are typically a little further apart than a run may begin with.
    noise = random.normal(size=scenes.shape) * 1.1 * REPEAT_DISTANCE / np.sqrt(8)
    places = NearDuplicateFilter().update((scenes + noise)[:, None], [source] * len(scenes))
    assert 40 <= (places == 1).sum() <= 3 * 40


def test_a_run_ends_when_a_frame_is_as_far_away_as_another_image():
    frames = np.array([0.0, 0.7, 0.8, 1.6, 1.8]).reshape(5, 1, 1)
    assert list(NearDuplicateFilter().update(frames, ["gate"] * 5)) == [1, 1, 2, 3, 1]
