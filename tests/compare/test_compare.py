"""`compare`, and its permutation test."""

import json
import random

import numpy as np
import pandas as pd
import pytest

import driftwhy as api
from monitor.compare.permutation import p_value
from monitor.demo.scenes import write_scenes
from tests import synthetic


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Three folders of 30 scenes, each with its table. Those in `rainy` are rainy nights."""
    parent = tmp_path_factory.mktemp("compared")
    for seed, name in enumerate(("normal", "alike", "rainy")):
        write_scenes(parent / name, [name == "rainy"] * 30, random.Random(seed))
    return parent


@pytest.fixture
def compare(driftwhy, demo_model, folders):
    def run(name, *flags):
        tables = ["--reference-table", folders / "normal.csv", "--table", folders / f"{name}.csv"]
        sets = [folders / "normal", folders / name]
        return driftwhy("compare", *sets, *tables, *demo_model, "--no-rehearse", *flags)

    return run


def test_thirty_drifted_images_fail_the_check_and_are_explained(compare):
    result = compare("rainy", "--fail-on-drift")
    assert result.status == 1
    assert "The 30 images differ from the 30 of the reference" in result.out
    assert "night ∧ rain → Drift" in result.out


def test_alike_folders_pass(compare):
    result = compare("alike", "--fail-on-drift", "--json").json
    assert (result["different"], result["verdict"], result["rules"]) == (False, None, [])


def test_the_function_gives_what_the_command_does(compare, demo, folders):
    result = api.compare(
        sorted((folders / "normal").iterdir()),
        folders / "rainy",
        reference_table=pd.read_csv(folders / "normal.csv"),
        table=folders / "rainy.csv",
        model="monitor.demo.model:build",
        weights=demo / "weights.safetensors",
        size=48,
        mean=[0.5] * 3,
        std=[0.25] * 3,
        rehearse=False,
    )
    assert result.cause == "night ∧ rain"
    assert result.to_dict() == json.loads(compare("rainy", "--json").out)


def test_files_of_observations_need_no_model(driftwhy, demo_model, folders, tmp_path):
    for name in ("normal", "rainy"):
        driftwhy("encode", folders / name, *demo_model, "--out", tmp_path / name)
    assert driftwhy("compare", tmp_path / "normal", tmp_path / "rainy", "--json").json["different"]
    mixed = driftwhy("compare", tmp_path / "normal", folders / "rainy")
    assert "encode the other one too" in mixed.refusal


def test_too_few_distinct_images_are_refused(driftwhy, demo_model, folders, tmp_path):
    for number in range(40):
        (tmp_path / f"{number}.png").write_bytes((folders / "rainy/rainy-0000.png").read_bytes())
    refusal = driftwhy("compare", folders / "normal", tmp_path, *demo_model).refusal
    assert "the other set has 1, but a comparison needs 30" in refusal


def test_p_values_of_like_sets_are_no_smaller_than_chance_allows():
    images = synthetic.images(60 * 60, seed=3)
    pairs = [(images[row : row + 30], images[row + 30 : row + 60]) for row in range(0, 3600, 60)]
    p_values = np.array([p_value(*pair) for pair in pairs])
    assert 0.03 < np.mean(p_values <= 0.2) <= 0.3


@pytest.mark.parametrize("drift", [synthetic.moved, synthetic.blurred, synthetic.supplied(hat=1)])
def test_a_change_in_embeddings_or_properties_or_concepts_alone_is_found(drift):
    drifted = synthetic.images(30, seed=1, drift=drift, share=1)
    assert p_value(synthetic.images(30, seed=0), drifted) <= 0.01


def test_a_column_that_one_set_lacks_is_no_difference():
    without_hats = synthetic.without(synthetic.images(30, seed=1), "hat")
    assert p_value(synthetic.images(30, seed=0), without_hats) > 0.05
