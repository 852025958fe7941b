"""Settings of the watcher, the explainer and the rulebooks."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from monitor.settings.base import File, Listed, Penalty, Settings, Share
from monitor.settings.inputs import EngineSettings

ExtractorName = Literal["contrast", "tree", "roughset"]
HeadName = Literal["correlation", "mlp", "transition"]

SUSPICION_INTERVAL = 10_000
MIN_EFFECT = 0.03


class LensSettings(Settings):
    lens: bool | None = None
    """Name causes with a vision-language model. A baseline that has one uses it by default."""
    lens_model: str | None = None
    """The lens, as a Hugging Face name or a folder. By default SigLIP, or the baseline's."""
    prompts: File | None = None
    """Concepts for the lens to look for, one a line, beside its vocabulary. Implies --lens."""

    @property
    def wants_lens(self) -> bool:
        return bool(self.prompts or self.lens_model) if self.lens is None else self.lens


class AnalysisSettings(LensSettings, EngineSettings):
    baseline: File
    """The folder that `fit` wrote."""
    extractor: ExtractorName = "contrast"
    """How drift rules are found: contrast, tree or roughset."""
    refit_every: Annotated[int, Field(ge=1, le=1000)] = 200
    """The most images between refits of the drift rules during an incident."""
    min_effect: Annotated[float, Field(ge=0.001, le=0.9)] = MIN_EFFECT
    """The least share of images, of the stream or of one key, whose drift opens an incident."""
    watch_classes: Annotated[list[str], Listed] = Field(default_factory=list)
    """Classes, as A,B,..., whose mere share of the stream is worth a warning."""
    state: File | None = None
    """The --state of a `run`, for the drifts that it has accepted. By default BASELINE.state."""


class RuleSettings(Settings):
    head: HeadName = "mlp"
    """How concepts are read from the model's features: correlation, mlp or transition."""
    extractor: ExtractorName = "tree"
    """How the rulebook is found: tree, roughset or contrast."""
    depth: Annotated[int, Field(ge=1, le=20)] = 5
    """The most antecedents in a rule."""
    min_support: PositiveInt | None = None
    """The fewest images behind a rule. By default 18 for roughset and 1 for tree."""
    min_gain: Penalty | None = None
    """tree: prune splits that gain fewer bits. By default the cost of naming a concept."""
    min_confidence: Share = 0.84
    """roughset: the least confidence of a rule."""
    tolerance: Share = 0.25
    """roughset: the share of a rule's antecedents that a soft match may fail."""
    min_quality: Share = 0.6
    """The held-out balanced accuracy below which a head leaves a concept out."""
    mlp_width: PositiveInt = 128
    """mlp: the hidden layer's width."""
    mlp_penalty: Penalty = 0.1
    """mlp: the L2 penalty."""
    rank: PositiveInt = 64
    """transition: the rank of the SVD."""
    ridge_penalty: Penalty = 0.01
    """transition: the ridge penalty."""
    select: PositiveInt = 15
    """transition: how many attributes rules may use."""
    salience_weight: Share = 0.5
    """transition: the weight of salience, against error, in selecting attributes."""
    entropy_weight: Share = 0.65
    """transition: the weight of entropy, against density, in placing WEDD's thresholds."""
    wedd_depth: Annotated[int, Field(ge=1, le=5)] = 2
    """transition: how often WEDD may halve an interval."""
    min_bin: PositiveInt = 30
    """transition: the fewest images in one of WEDD's intervals."""


class AnnotationSettings(RuleSettings):
    class_attributes: File | None = None
    """What each labelled class is like: a CSV file with a class column, or AwA2's matrix."""
