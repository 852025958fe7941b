"""Files that earlier releases wrote. Add a folder for a new format, and never rewrite one."""

from pathlib import Path

import pytest

FORMATS = sorted(Path(__file__).parent.glob("[0-9]*"))


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
class TestStored:
    def test_observations_replay_against_their_baseline(self, driftwhy, folder):
        result = driftwhy("replay", folder / "baseline", folder / "observations", "--json").json
        assert result["images"] == 300
        assert result["incidents"][0]["rules"][0]["text"] == "night ∧ rain → Drift"
        assert result["model_rulebook"]["concepts"] == "supplied"

    def test_the_baseline_still_encodes_images_and_infers_concepts(self, driftwhy, demo, folder):
        weights = folder / "baseline" / "weights.safetensors"
        flags = ["--weights", weights, "--sample", 40, "--json"]
        result = driftwhy("replay", folder / "baseline", demo / "reference", *flags).json
        assert result["model_rulebook"]["concepts"] == "inferred"
        assert result["model_rulebook"]["stream"]["fidelity"] > 0.7

    def test_an_accepted_drift_is_still_accepted(self, driftwhy, folder):
        flags = ["--state", folder / "state", "--json"]
        result = driftwhy("replay", folder / "baseline", folder / "observations", *flags).json
        assert "+" in result["baseline"]
        assert not result["incidents"]
