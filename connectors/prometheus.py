"""The status as Prometheus metrics."""

from collections.abc import Callable, Iterable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from connectors.status import IncidentStatus, ModelRulebookStatus, Status

MAX_ANTECEDENTS = 10

Sample = tuple[dict[str, str], float]


class StatusCollector(Collector):
    """Renders one snapshot per scrape, so a series vanishes as soon as it stops being true."""

    def __init__(self, stream: str, status: Callable[[], Status]) -> None:
        self._stream = stream
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        yield from self._watcher(status)
        if incident := status.open_incident:
            yield from self._incident(incident)
        if status.model_rulebook:
            yield from self._model_rulebook(status.model_rulebook)
        yield from self._antecedents({"drift": incident, "model": status.model_rulebook})

    def _watcher(self, status: Status) -> Iterator[Metric]:
        images = CounterMetricFamily(
            "driftwhy_images", "Records read, by what became of them.", labels=["stream", "outcome"]
        )
        images.add_metric([self._stream, "observed"], status.images)
        images.add_metric([self._stream, "invalid"], status.skipped)
        images.add_metric([self._stream, "filtered"], status.filtered)
        yield images
        yield self._gauge(
            "baseline_info",
            "The baseline in use.",
            [({"version": status.baseline, "model": status.model}, 1)],
        )
        yield self._gauge(
            "drift_score",
            "How far each signal is from the reference; 1 raises a suspicion.",
            (({"signal": signal}, score) for signal, score in status.drift_scores.items()),
        )
        incident = status.open_incident
        yield self._gauge("incident_open", "1 while an incident is open.", [({}, bool(incident))])
        yield self._gauge(
            "drifted_ratio",
            "Estimated share of the stream that has drifted.",
            [({}, incident.share if incident else 0)],
        )
        if status.last_refit_time is not None:
            yield self._gauge(
                "last_refit_timestamp_seconds",
                "When the drift rules were last refitted.",
                [({}, status.last_refit_time)],
            )

    def _incident(self, incident: IncidentStatus) -> Iterator[Metric]:
        if incident.start_time is not None:
            yield self._gauge(
                "incident_start_timestamp_seconds",
                "Time of the record at the open incident's onset.",
                [({}, incident.start_time)],
            )
        yield self._gauge(
            "verdict", "1 for the open incident's verdict.", [({"verdict": incident.verdict}, 1)]
        )
        yield self._gauge(
            "rule_info",
            "The drift rules as text.",
            (({"rank": str(i), "rule": rule.text}, 1) for i, rule in enumerate(incident.rules, 1)),
        )

    def _model_rulebook(self, rulebook: ModelRulebookStatus) -> Iterator[Metric]:
        windows = {"stream": rulebook.stream, "reference": rulebook.reference}
        for name, field, meaning in (
            ("fidelity", "fidelity", "Share of covered images on which the rules match the model."),
            ("coverage", "coverage", "Share of images on which the rules do not abstain."),
            ("conflict", "conflict_rate", "Share of images whose matching rules disagree."),
        ):
            yield self._gauge(
                f"rulebook_{name}_ratio",
                meaning,
                (({"rulebook": "model", "window": w}, getattr(windows[w], field)) for w in windows),
            )

    def _antecedents(
        self, rulebooks: dict[str, IncidentStatus | ModelRulebookStatus | None]
    ) -> Iterator[Metric]:
        top = [
            ({"rulebook": name, "antecedent": antecedent.text}, rank, antecedent)
            for name, rulebook in rulebooks.items()
            if rulebook
            for rank, antecedent in enumerate(rulebook.antecedents[:MAX_ANTECEDENTS], 1)
        ]
        if not top:
            return
        yield self._gauge(
            "antecedent_rank",
            "Rank of each antecedent; 1 is the first suspect.",
            ((labels, rank) for labels, rank, _ in top),
        )
        yield self._gauge(
            "antecedent_frequency_ratio",
            "Share of images that satisfy a rule containing the antecedent.",
            (
                ({**labels, "window": window}, frequency)
                for labels, _, antecedent in top
                for window, frequency in (
                    ("stream", antecedent.frequency),
                    ("drifted", antecedent.drifted_frequency),
                    ("reference", antecedent.reference_frequency),
                )
                if frequency is not None
            ),
        )

    def _gauge(self, name: str, meaning: str, samples: Iterable[Sample]) -> Metric:
        gauge = GaugeMetricFamily(f"driftwhy_{name}", meaning)
        for labels, value in samples:
            gauge.add_sample(gauge.name, {"stream": self._stream, **labels}, float(value))
        return gauge
