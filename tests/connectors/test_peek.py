import shlex
from contextlib import closing

import pytest

from connectors.kafka.client import Cluster
from connectors.payloads.reader import Reader
from monitor.peek import advise
from tests.connectors.messages import WRITTEN, message
from tests.connectors.write_messages import PIXELS, b64, png

FILE = png(PIXELS[0])


@pytest.mark.parametrize(
    ("reader", "sent", "advice"),
    [
        (Reader("json"), message(FILE), "use --payload raw"),
        (Reader(), WRITTEN["kserve V2 base64, structured"], "use --payload kserve"),
        (Reader(), WRITTEN["seldon half floats, packed"], "use --payload seldon"),
        (Reader(), message({"a": [{"my png": b64(FILE)}]}), "json --image-from 'a.my png'"),
        (Reader("kserve"), message({"instances": [{"x": b64(FILE)}]}), "kserve --image-from x"),
        (Reader(match=[("model", "a")]), message(FILE, model="b"), "--match leaves out"),
        (Reader("kserve"), WRITTEN["kserve V1 response, binary"], "none is a request"),
        (Reader(), message({"temperature": 20}), "check --topic"),
    ],
)
def test_the_setting_to_change_is_named(reader, sent, advice):
    assert advice in advise(reader, [sent])


def test_following_the_advice_shows_the_records(driftwhy, demo, brokers, topic):
    source = ["--brokers", brokers, "--topic", topic]
    assert "holds no records" in driftwhy("peek", *source).refusal
    with closing(Cluster(brokers).producer()) as producer:
        for name in ("kserve V1, binary", "kserve V1 response, binary"):
            producer.send(topic, WRITTEN[name].value, headers=WRITTEN[name].headers)
    assert "`driftwhy peek` names" in driftwhy("replay", demo / "baseline", *source).refusal

    lost = driftwhy("peek", *source)
    assert lost.status == 2
    advice = shlex.split(lost.err.partition("; use ")[2])
    found = driftwhy("peek", *source, *advice, "--key-from=camera", "--concept-from=rain,fog")
    assert found.status == 0
    for line in (
        "image 6×5, id 'r1#1', key 'b'",
        "concepts: rain=True",
        "--concept-from fog finds nothing here",
        "passed over: it is a response",
        "Understood 2 images in the last 2 records.",
    ):
        assert line in found.out
