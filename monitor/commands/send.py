"""`driftwhy send`."""

from contextlib import suppress

from tqdm import tqdm

from connectors.folder import read_folder
from connectors.kafka.client import MissingTopicError
from connectors.kafka.send import send
from monitor.settings.commands import SendSettings
from monitor.sources import table_rows
from monitor.topics import check_topics, cluster


def main(settings: SendSettings) -> int:
    records = read_folder(settings.images, table_rows(settings))
    with suppress(MissingTopicError):  # the brokers may create it
        check_topics(settings)
    with tqdm(records, unit=" images", disable=None, leave=False) as progress:
        sent = send(cluster(settings), settings.topic, progress)
    print(f"Sent {sent} images to {settings.topic}.")
    return 0
