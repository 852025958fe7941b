"""The immutable snapshot that metrics, the API and the terminal all render."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

Verdict = Literal["pending", "explained", "tentative", "unexplained"]


@dataclass(frozen=True)
class RuleStatus:
    text: str
    confidence: float
    support: int
    frequency: float
    reference_frequency: float


@dataclass(frozen=True)
class AntecedentStatus:
    text: str
    concept: str
    negated: bool
    source: str
    kernel: int | None
    frequency: float
    drifted_frequency: float | None
    reference_frequency: float


@dataclass(frozen=True)
class Agreement:
    fidelity: float  # on covered images
    coverage: float
    conflict_rate: float


@dataclass(frozen=True)
class ModelRulebookStatus:
    concepts: str  # supplied or inferred
    stream: Agreement
    reference: Agreement
    antecedents: tuple[AntecedentStatus, ...]


@dataclass(frozen=True)
class IncidentStatus:
    id: str
    state: str
    onset: int
    detected_at: int
    resolved_at: int | None
    start_time: float | None
    share: float
    verdict: Verdict
    rules: tuple[RuleStatus, ...]
    antecedents: tuple[AntecedentStatus, ...]
    examples: tuple[str, ...]


@dataclass(frozen=True)
class Status:
    baseline: str
    model: str
    state: str
    images: int
    skipped: int
    filtered: int
    drift_scores: Mapping[str, float]
    last_refit_time: float | None
    incidents: tuple[IncidentStatus, ...]
    model_rulebook: ModelRulebookStatus | None = None

    @property
    def open_incident(self) -> IncidentStatus | None:
        return next((incident for incident in self.incidents if incident.state == "open"), None)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
