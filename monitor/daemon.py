"""The live pipeline: wiring, and no logic."""

import logging
import math
import threading
import time
from contextlib import ExitStack, closing

from prometheus_client import CollectorRegistry, ProcessCollector

from connectors.export import Suspect
from connectors.kafka.live import LiveLabels, LiveTopic
from connectors.prometheus import StatusCollector
from connectors.record import Record
from monitor.acceptance import Acceptance
from monitor.analyser import Analyser
from monitor.background import NewestOnly
from monitor.baseline import Baseline
from monitor.impact.suspects import Suspects
from monitor.lens.budget import BudgetedLens
from monitor.lens.reading import attention
from monitor.lens.setup import pinned_lens
from monitor.observation import Batch
from monitor.pinning import pinned_encoder
from monitor.settings.commands import RunSettings
from monitor.spelling import Spelling
from monitor.store import Store
from monitor.topics import cluster, reader, topic_names
from monitor.web.server import Server

log = logging.getLogger(__name__)

INCIDENTS_KEPT = 100
SUSPECTS_KEPT = 50_000
# After this long without an image, those since the last refit are explained too.
IDLE_S = 3


def serve(settings: RunSettings, stop: threading.Event) -> None:
    stream = settings.stream or settings.topic
    baseline, lens_reader = pinned_lens(Baseline.load(settings.baseline), settings)
    encoder = pinned_encoder(baseline, settings)
    store = Store(baseline, settings.state)
    baseline = baseline.with_accepted(store.accepted())
    spelling = Spelling(baseline.reference.observations)
    suspects = Suspects(baseline.manifest.classes, SUSPECTS_KEPT)
    with ExitStack() as stack:
        refits = stack.enter_context(closing(NewestOnly()))
        analyser = Analyser(
            baseline,
            settings,
            schedule=refits.submit,
            on_refit=lambda refit: suspects.update(refit.window, refit.explanation),
            keep=INCIDENTS_KEPT,
            label_memory=settings.label_memory if settings.labels_topic else 0,
        )
        kafka, start = (
            cluster(settings),
            (settings.group or f"driftwhy-{stream}", settings.from_beginning),
        )
        topic = LiveTopic(kafka, topic_names(settings), reader(settings), *start)
        stack.callback(topic.close)
        labels, lens = None, None
        if settings.labels_topic:
            labels = stack.enter_context(
                closing(LiveLabels(kafka, [settings.labels_topic], *start))
            )
        if lens_reader:
            lens = stack.enter_context(closing(BudgetedLens(lens_reader, settings.lens_budget)))

        registry = CollectorRegistry()
        registry.register(StatusCollector(stream, analyser.status))
        ProcessCollector(registry=registry)

        def export(incident: str) -> list[Suspect]:
            return [analyser.assessor.with_label(s) for s in suspects.all if s.incident == incident]

        acceptance = Acceptance(analyser, store)
        server = Server(
            settings.listen,
            registry,
            analyser.status,
            lambda: topic.consuming,
            export,
            acceptance,
        )
        stack.callback(server.close)
        log.info("baseline %s; metrics at http://%s/metrics", baseline.version, settings.listen)

        idle_at = math.inf

        def analyse(records: list[Record], batch: Batch) -> None:
            nonlocal idle_at
            idle_at = time.monotonic() + IDLE_S
            analyser.feed(spelling.apply(batch))
            topic.done(records)

        while not stop.is_set():
            for records, batch in encoder.batches(topic.poll()):
                if lens:
                    lens.put(records, batch, attention(analyser.progress()))
                for through in lens.ready() if lens else [(records, batch)]:
                    analyse(*through)
                acceptance.serve()
                if stop.is_set():
                    break
            for through in lens.ready() if lens else []:
                analyse(*through)
            if time.monotonic() > idle_at:
                idle_at = math.inf
                analyser.finish()
            if labels:
                analyser.assessor.label(labels.poll())
            acceptance.serve()
    log.info("stopped after %d images", analyser.status().images)
