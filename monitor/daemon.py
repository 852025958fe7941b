"""The live pipeline: wiring, and no logic."""

import logging
import threading
from contextlib import ExitStack, closing

from prometheus_client import CollectorRegistry, ProcessCollector

from connectors.kafka.live import LiveTopic
from connectors.prometheus import StatusCollector
from monitor.analyser import Analyser
from monitor.background import NewestOnly
from monitor.baseline import Baseline
from monitor.pinning import pinned_encoder
from monitor.settings.commands import RunSettings
from monitor.web.server import Server

log = logging.getLogger(__name__)

INCIDENTS_KEPT = 100


def serve(settings: RunSettings, stop: threading.Event) -> None:
    stream = settings.stream or settings.topic
    baseline = Baseline.load(settings.baseline)
    encoder = pinned_encoder(baseline, settings)
    with ExitStack() as stack:
        refits = stack.enter_context(closing(NewestOnly()))
        analyser = Analyser(baseline, settings, schedule=refits.submit, keep=INCIDENTS_KEPT)
        group = settings.group or f"driftwhy-{stream}"
        topic = LiveTopic(settings.brokers, settings.topic, group, settings.from_beginning)
        stack.callback(topic.close)

        registry = CollectorRegistry()
        registry.register(StatusCollector(stream, analyser.status))
        ProcessCollector(registry=registry)
        server = Server(settings.listen, registry, analyser.status, lambda: topic.consuming)
        stack.callback(server.close)
        log.info("baseline %s; metrics at http://%s/metrics", baseline.version, settings.listen)

        while not stop.is_set():
            for records, batch in encoder.batches(topic.poll()):
                analyser.feed(batch)
                topic.done(records)
                if stop.is_set():
                    break
    log.info("stopped after %d images", analyser.status().images)
