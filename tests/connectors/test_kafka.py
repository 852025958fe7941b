from contextlib import closing
from dataclasses import replace

import pytest
from kafka import KafkaAdminClient, KafkaProducer

from connectors.errors import InputError
from connectors.kafka.history import TopicRange
from connectors.kafka.live import LiveTopic
from connectors.kafka.send import send
from connectors.record import Position, Record
from tests.services.broker import create_topic
from tests.services.processes import wait_for

START = 1_767_225_600


def records(numbers, size=1):
    return [
        Record(Position("", 0, 0), str(i), b"x" * size, f"camera{i % 7}", START + i)
        for i in numbers
    ]


def take(live, count):
    taken = []
    wait_for(f"{count} records", lambda: taken.extend(live.poll()) or len(taken) >= count, 30)
    return taken


def numbers(found):
    return [int(record.id) for record in found]


def test_a_record_arrives_as_it_was_sent(brokers, topic):
    concepts = {"hat": True, "färg": 'a "b"', "age": 2.5}
    sent = Record(Position(topic, 0, 0), "ä/1.png", b"\xff", "cäm", START + 0.5, None, concepts)
    assert send(brokers, topic, [sent]) == 1
    assert list(TopicRange(brokers, topic, None, None)) == [sent]


def test_records_from_other_producers(brokers, topic):
    with closing(KafkaProducer(bootstrap_servers=brokers, compression_type="zstd")) as producer:
        producer.send(topic, b"x", key=b"\xff")
        producer.send(topic, None, key=b"gone")
        producer.send(topic, b"x", headers=[("concepts", b"[1]")])
        producer.send(topic, b"x", headers=[("concepts", b'{"a": null, "b": [1], "c": "d"}')])
    bare, tombstone, broken, partial = TopicRange(brokers, topic, None, None)
    assert (bare.id, bare.key, bare.concepts) == (f"{topic}:0:0", "\\xff", {})
    assert tombstone.image is None
    assert "not a JSON object" in broken.problem
    assert partial.concepts == {"c": "d"}


def test_a_range_is_merged_by_time_across_partitions_and_fetches(brokers):
    topic = create_topic(brokers, partitions=3)
    send(brokers, topic, records(range(400), size=20_000))
    past = TopicRange(brokers, topic, START + 50, START + 350)
    send(brokers, topic, records([60]))
    assert numbers(past) == numbers(past) == list(range(50, 350))
    assert not list(TopicRange(brokers, topic, START + 1000, None))


def test_a_range_passes_over_aborted_transactions(brokers, topic):
    with closing(KafkaProducer(bootstrap_servers=brokers, transactional_id=topic)) as producer:
        producer.init_transactions()
        for value, end in (
            (b"no", producer.abort_transaction),
            (b"yes", producer.commit_transaction),
        ):
            producer.begin_transaction()
            producer.send(topic, value).get()
            end()
    found = wait_for("the commit", lambda: list(TopicRange(brokers, topic, None, None)))
    assert [record.image for record in found] == [b"yes"]


def test_following_starts_at_the_end_and_resumes_after_what_was_done(brokers, topic):
    send(brokers, topic, records(range(5)))
    with closing(LiveTopic(brokers, topic, topic, from_beginning=False)) as live:
        send(brokers, topic, records(range(5, 10)))
        taken = take(live, 5)
        assert numbers(taken) == [5, 6, 7, 8, 9]
        live.done(taken[:3])
    with closing(LiveTopic(brokers, topic, topic, from_beginning=False)) as live:
        assert numbers(take(live, 2)) == [8, 9]
    with closing(LiveTopic(brokers, topic, topic, from_beginning=True)) as live:
        assert numbers(take(live, 10)) == list(range(10))


def test_following_waits_for_the_topic_and_misses_none_of_it(brokers):
    with closing(LiveTopic(brokers, "late", "late", from_beginning=False)) as live:
        assert (live.poll(), live.consuming) == ([], False)
        send(brokers, create_topic(brokers, 3, "late"), records(range(30)))
        assert sorted(numbers(take(live, 30))) == list(range(30))
        assert live.consuming


def test_reading_a_range_joins_no_group(brokers, topic):
    send(brokers, topic, records(range(3)))
    with closing(KafkaAdminClient(bootstrap_servers=brokers)) as admin:
        before = admin.list_groups()
        assert len(list(TopicRange(brokers, topic, None, None))) == 3
        assert admin.list_groups() == before


def test_failures_name_their_cause(brokers, topic):
    with pytest.raises(InputError, match="topic nowhere does not exist"):
        TopicRange(brokers, "nowhere", None, None)
    with pytest.raises(InputError, match=r"refused huge\.png"):
        send(brokers, topic, [replace(records([0], size=2 << 20)[0], id="huge.png")])
