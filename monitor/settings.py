"""What each command can be told. Every field is a flag, a variable and a TOML key."""

import re
import time
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from connectors.times import parse_time
from monitor.encoding.spec import Interpolation

ExtractorName = Literal["contrast", "tree", "roughset"]
HeadName = Literal["correlation", "mlp", "transition"]

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _split(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return value if isinstance(value, list | tuple) else [value]


def _moment(value: Any) -> float:
    if ago := re.fullmatch(r"(\d+(?:\.\d+)?)([smhd])", str(value)):
        return time.time() - float(ago[1]) * SECONDS[ago[2]]
    return parse_time(str(value))


def _address(value: str) -> str:
    host, colon, port = value.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536) or "/" in host:
        raise ValueError(f"{value!r} is not HOST:PORT")
    return value


def _brokers(value: Any) -> str:
    return ",".join(_address(str(broker)) for broker in _split(value))


def _topic(value: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,249}", value, re.ASCII):
        raise ValueError(f"{value!r} is not a topic name: use letters, digits, '.', '_' and '-'")
    return value


def _device(value: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", value):
        raise ValueError(f"{value!r} is not auto, cpu, cuda or cuda:N")
    return value


Listed = BeforeValidator(_split)
File = Annotated[Path, AfterValidator(Path.expanduser)]
Moment = Annotated[float, BeforeValidator(_moment)]
Brokers = Annotated[str, BeforeValidator(_brokers)]
Share = Annotated[float, Field(ge=0, le=1)]
Penalty = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Topic = Annotated[str, AfterValidator(_topic)]


class Settings(BaseModel):
    # The docstring under a field is its help.
    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True, defer_build=True
    )

    positional: ClassVar[tuple[str, ...]] = ()


class EngineSettings(Settings):
    weights: File | None = None
    """The model's state dict, as safetensors or PyTorch. With a baseline, it must match."""
    device: Annotated[str, AfterValidator(_device)] = "auto"
    """auto, cpu, cuda or cuda:N."""
    batch_size: PositiveInt = 32
    """Images per forward pass."""


class ModelSettings(EngineSettings):
    model: str | None = None
    """timm:NAME, torchvision:NAME, module:factory or a .pt2 file."""
    layer: str | None = None
    """The module whose output is the feature map. By default it is found."""
    size: Annotated[list[PositiveInt], Listed, Field(min_length=1, max_length=2)] | None = None
    """The model's input, as SIDE or HEIGHT,WIDTH."""
    resize: Annotated[int, Field(ge=0)] | None = None
    """The shorter side before the centre crop; 0 stretches the whole image instead."""
    interpolation: Interpolation | None = None
    """nearest, bilinear, bicubic or lanczos."""
    mean: Annotated[list[float], Listed] | None = None
    """R,G,B subtracted from pixels that run from 0 to 1. One value means greyscale input."""
    std: Annotated[list[PositiveFloat], Listed] | None = None
    """R,G,B that the pixels are then divided by."""


class TableSettings(Settings):
    table: File | None = None
    """A CSV file whose rows select, order and annotate the images."""
    label: str | None = None
    """The table's column of true classes, which is never a concept. By default `label`."""


class SourceSettings(TableSettings):
    needs_source: ClassVar[bool] = True

    images: File | None = None
    """A folder of images, or a file from `encode`. Leave it out to read a topic."""
    brokers: Brokers | None = None
    """Kafka, as HOST:PORT[,HOST:PORT...]."""
    topic: Topic | None = None
    """The topic to read a time range of."""
    since: Moment | None = None
    """The start of the range: ISO 8601, a Unix time, or an age such as 90m, 24h or 7d."""
    until: Moment | None = None
    """The end of the range, which is not included."""
    sample: PositiveInt | None = None
    """Use this many images, spread evenly over keys and time."""

    @property
    def has_source(self) -> bool:
        return bool(self.images or (self.brokers and self.topic))

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.needs_source and not self.has_source:
            raise ValueError("give IMAGES, or --brokers and --topic")
        if self.images and (self.since or self.until):
            raise ValueError("--since and --until select from a topic; leave out IMAGES or them")
        if self.table and not self.images:
            raise ValueError("--table describes IMAGES; a topic's concepts are in its headers")
        if self.since and self.until and self.since >= self.until:
            raise ValueError("--since must be before --until")
        return self


class AnalysisSettings(EngineSettings):
    baseline: File
    """The folder that `fit` wrote."""
    extractor: ExtractorName = "contrast"
    """How drift rules are found: contrast, tree or roughset."""
    refit_every: Annotated[int, Field(ge=1, le=1000)] = 200
    """The most images between refits of the drift rules during an incident."""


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


class DemoSettings(Settings):
    """Watch a drift on drawn scenes get explained."""

    keep: File | None = None
    """A new folder in which to keep the scenes, the weights and the baseline."""


class FitSettings(AnnotationSettings, ModelSettings, SourceSettings):
    """Learn what normal looks like, and write a baseline."""

    positional = ("images",)

    model: str
    """timm:NAME, torchvision:NAME, module:factory or a .pt2 file."""
    classes: Annotated[list[str], Listed] | None = None
    """The names of the model's outputs, as A,B,..."""
    out: File
    """A new folder for the baseline."""


class EncodeSettings(ModelSettings, SourceSettings):
    """Run the model once, and keep the observations in a file for `fit` and `replay`."""

    positional = ("images",)

    baseline: File | None = None
    """Use this baseline's model and preprocessing instead of --model."""
    out: File
    """A new file for the observations."""

    @model_validator(mode="after")
    def _has_one_model(self) -> Self:
        if not self.model and not self.baseline:
            raise ValueError("give --model or --baseline")
        own = self.model_fields_set & (
            ModelSettings.model_fields.keys() - EngineSettings.model_fields.keys()
        )
        if self.baseline and own:
            raise ValueError(f"--baseline fixes the model; leave out --{min(own)}")
        return self


class ReplaySettings(AnalysisSettings, SourceSettings):
    """Analyse stored images as if they were the stream."""

    positional = ("baseline", "images")

    as_json: bool = Field(default=False, alias="json")
    """Print the result as JSON."""
    fail_on_drift: bool = False
    """Exit with 1 if there was an incident."""


class AuditSettings(AnnotationSettings, EngineSettings, SourceSettings):
    """Show what the classifier relies on, and which part of it fails under drift."""

    positional = ("baseline", "images")
    needs_source = False

    baseline: File
    """The folder that `fit` wrote. The rule settings default to those it was fitted with."""
    images: File | None = None
    """A folder of images or a file from `encode`. By default the reference's held-out half."""
    rulebook: Literal["model", "drift"] | None = None
    """model or drift. By default model, and both with --drifted."""
    drifted: str | None = None
    """The table's yes/no column that flags drifted images."""
    concepts: Literal["supplied", "inferred"] | None = None
    """supplied or inferred. By default supplied, unless --head is given or the images lack them."""
    trace: str | None = None
    """The id of an image to follow to its rule."""
    report: File | None = None
    """Also write this HTML file."""
    as_json: bool = Field(default=False, alias="json")
    """Print the result as JSON."""

    @model_validator(mode="after")
    def _has_flags_for_drift(self) -> Self:
        if self.rulebook == "drift" and not self.drifted:
            raise ValueError("--rulebook drift needs --drifted COLUMN to say which images drifted")
        return self


class RunSettings(AnalysisSettings):
    """Watch a topic, and serve metrics."""

    positional = ("baseline",)

    brokers: Brokers
    """Kafka, as HOST:PORT[,HOST:PORT...]."""
    topic: Topic
    """The topic of images."""
    listen: Annotated[str, AfterValidator(_address)] = "127.0.0.1:9731"
    """Where to serve HTTP, as HOST:PORT."""
    stream: str | None = None
    """The metrics' stream label. By default the topic."""
    group: str | None = None
    """The consumer group that holds the offsets. By default driftwhy-STREAM."""
    from_beginning: bool = False
    """Read the whole topic, instead of starting at the group's offsets or the end."""


class SendSettings(TableSettings):
    """Put a folder of images on a topic."""

    positional = ("images",)

    images: File
    """A folder of images."""
    brokers: Brokers
    """Kafka, as HOST:PORT[,HOST:PORT...]."""
    topic: Topic
    """The topic to send to."""


COMMANDS: dict[str, type[Settings]] = {
    "demo": DemoSettings,
    "fit": FitSettings,
    "replay": ReplaySettings,
    "run": RunSettings,
    "send": SendSettings,
    "audit": AuditSettings,
    "encode": EncodeSettings,
}
