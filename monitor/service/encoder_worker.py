"""The process of `encode --to-topic`, which turns a topic of images into one of observations."""

import logging
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing

from connectors.kafka.group_consumer import GroupConsumer
from connectors.kafka.ordered_producer import OrderedProducer
from connectors.metrics.health import Health, HealthCollector
from connectors.metrics.remote import RemoteCollector
from connectors.source import Offsets, Source
from monitor.baseline.baseline import Baseline
from monitor.baseline.encoder import baseline_encoder
from monitor.data.encoder_spec import EncoderSpec
from monitor.data.observation import Batch
from monitor.ingest.encoded import to_messages
from monitor.ingest.images import EncodedBatch, ImageSource
from monitor.ingest.kafka import cluster, reader, topic_names
from monitor.ingest.load_shedding import LoadShedder
from monitor.service.process import tune_interpreter
from monitor.settings.commands import EncodeSettings
from monitor.web.server import Server

log = logging.getLogger(__name__)

COMMIT_EVERY_S = 2


def run_encoder(settings: EncodeSettings, stop: threading.Event) -> None:
    """Encode a topic of images into a topic of observations, until told to stop.

    Any number of these processes may share the work, as members of one consumer group.

    Parameters
    ----------
    settings
        The settings of `encode`, with a baseline and --to-topic.
    stop
        Ends the work when it is set.
    """
    assert settings.baseline
    assert settings.to_topic
    kafka = cluster(settings)
    baseline = Baseline.load(settings.baseline)
    encoder = baseline_encoder(baseline, settings, settings.payload_holds_embeddings)
    group = settings.group or f"driftwhy-encode-{settings.to_topic}"
    with ExitStack() as stack:
        source = GroupConsumer(kafka, topic_names(settings), group, settings.from_beginning)
        stack.enter_context(closing(source))
        producer = OrderedProducer(kafka, settings.to_topic, stop)
        stack.enter_context(closing(producer))
        shedder = LoadShedder(settings.max_lag, lambda taken: sum(source.lag(taken).values()))
        images = ImageSource(
            source.messages, reader(settings, encoder.spec.version), encoder, shedder
        )
        stack.enter_context(closing(images))
        worker = _EncoderWorker(source=source, images=images, producer=producer, spec=encoder.spec)

        if settings.listen:
            stream = settings.stream or settings.to_topic
            collectors = [
                HealthCollector(stream, worker.health),
                RemoteCollector(stream, images.remote_health),
            ]
            server = Server(settings.listen, collectors, lambda: source.consuming)
            stack.enter_context(closing(server))
        tune_interpreter()
        log.info("encoding %s into %s, in the group %s", settings.topic, settings.to_topic, group)
        worker.run(stop)
    log.info("stopped after %d images", worker.counts["observed"])


class _EncoderWorker:
    """Sends each encoded batch on, and commits its offsets only after the brokers have it."""

    def __init__(
        self, source: Source, images: ImageSource, producer: OrderedProducer, spec: EncoderSpec
    ) -> None:
        self._source = source
        self._images = images
        self._producer = producer
        self._spec = spec
        self._done: Offsets = {}
        self.counts: Counter[str] = Counter(observed=0)

    def run(self, stop: threading.Event) -> None:
        commit_at = 0.0
        while not stop.is_set():
            batches = self._images.poll()
            if batches and not self._send(batches):
                break
            if time.monotonic() > commit_at:
                self._source.commit(self._done)
                commit_at = time.monotonic() + COMMIT_EVERY_S
        self._source.commit(self._done, wait=True)

    def health(self) -> Health:
        # This runs on the server's thread, so it works on a copy.
        counts = dict(self.counts)
        if "skipped" in counts:
            counts["invalid"] = counts.pop("skipped")
        return Health(
            kafka_up=self._source.up,
            lag=self._source.lag({}),
            seconds=self._images.stopwatch.seconds,
            encoded=counts,
            expired=self._source.expired,
        )

    def _send(self, batches: list[EncodedBatch]) -> bool:
        """Return whether the brokers had all of the batches before the worker was stopped."""
        whole = Batch.concatenate([encoded.batch for encoded in batches])
        records = [record for encoded in batches for record in encoded.records]
        with self._images.stopwatch("send"):
            for message in to_messages(records, whole.observations, self._spec):
                if not self._producer.deliver(**message):
                    return False
        self.counts.update(whole.outcomes, observed=len(whole.observations))
        for encoded in batches:
            self._done.update(encoded.offsets)
        return True
