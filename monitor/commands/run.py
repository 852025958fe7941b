"""`driftwhy run`."""

import signal
import threading

from monitor.settings.commands import RunSettings


def main(settings: RunSettings) -> int:
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    # Imported after the handlers are in place, so that a stop during start-up is a clean one too.
    from monitor.daemon import serve

    serve(settings, stop)
    return 0
