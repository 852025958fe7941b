"""`driftwhy run`."""

import logging
import signal
import threading

from connectors.kafka.client import MissingTopicError
from monitor.settings.commands import RunSettings
from monitor.topics import check_topics

log = logging.getLogger(__name__)


def main(settings: RunSettings) -> int:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    for topics in filter(None, (settings.topic, settings.labels_topic)):
        try:
            check_topics(settings.model_copy(update={"topic": topics}))
        except MissingTopicError as missing:
            log.warning("%s; waiting for it", missing)
    # Imported after the handlers are in place, so that a stop during start-up is a clean one too.
    from monitor.daemon import serve

    serve(settings, stop)
    return 0
