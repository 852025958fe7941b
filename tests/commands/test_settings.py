import time

import pytest

from connectors.errors import InputError
from monitor.cli import resolve
from monitor.settings.commands import FitSettings, RunSettings

RUN = {"baseline": "b", "brokers": "localhost:9092", "topic": "images"}


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "driftwhy.toml").write_text(text, encoding="utf-8")
        return {"config": str(tmp_path / "driftwhy.toml")}

    return write


def test_a_flag_beats_a_variable_which_beats_the_file(config):
    file = config('\ufeffstream = "file"\ngroup = "file"\nrefit-every = 7\nmodel = "for fit"')
    environment = {"DRIFTWHY_STREAM": "variable", "DRIFTWHY_GROUP": "variable"}
    settings = resolve(RunSettings, RUN | file | {"stream": "flag"}, environment)
    assert (settings.stream, settings.group, settings.refit_every) == ("flag", "variable", 7)


def test_lists_and_times_may_be_native_toml_or_text(config):
    file = config('classes = ["a", "b"]\nbrokers = ["a:1", "b:2"]\nsince = 2026-01-01T00:00:00Z')
    flags = {"model": "m", "out": "o", "topic": "t", "mean": "0.1, 0.2,0.3", "until": "2h"}
    settings = resolve(FitSettings, flags | file, {"DRIFTWHY_SIZE": "64"})
    assert (settings.classes, settings.brokers) == (["a", "b"], "a:1,b:2")
    assert (settings.mean, settings.size, settings.since) == ([0.1, 0.2, 0.3], [64], 1767225600)
    assert settings.until == pytest.approx(time.time() - 7200, abs=600)


@pytest.mark.parametrize(
    ("flags", "environment", "file", "message"),
    [
        ({"topic": None}, {}, "", "--topic is required"),
        ({"listen": "9731"}, {}, "", "--listen: '9731' is not HOST:PORT"),
        ({}, {"DRIFTWHY_BATCH_SIZE": "0"}, "", "DRIFTWHY_BATCH_SIZE: .*greater than 0"),
        ({}, {}, 'extractor = "magic"', r"extractor in .*driftwhy\.toml: .*'contrast'"),
        ({}, {}, "refit_evry = 5", "unknown setting 'refit_evry'; did you mean refit_every"),
        ({}, {}, "[run]\ntopic = 'a'", r"section \[run\]"),
        ({}, {}, "topic = images", "not TOML.*line 1"),
    ],
)
def test_a_bad_setting_is_named_where_it_was_given(config, flags, environment, file, message):
    with pytest.raises(InputError, match=message):
        resolve(RunSettings, RUN | flags | config(file), environment)
