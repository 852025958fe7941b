import os
from contextlib import closing

import pytest

from connectors.remote import links
from tests.services.stores import Relay, s3_environment, seaweed


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(links, "FIRST_PAUSE_S", 0.01)
    monkeypatch.setattr(links, "LONGEST_PAUSE_S", 0.05)


@pytest.fixture(autouse=True)
def no_cloud_settings(monkeypatch):
    """The tests must not reach a store that the developer's environment names."""
    for name in list(os.environ):
        if name.upper().startswith(("AWS_", "AZURE_", "GOOGLE_")) or name.upper().endswith(
            "_PROXY"
        ):
            monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    with seaweed(tmp_path_factory.mktemp("seaweed")) as server:
        yield server


@pytest.fixture
def network(store, no_cloud_settings, monkeypatch):
    """The way to the store, for this process and those that it starts."""
    with closing(Relay(store.port)) as relay:
        for name, value in s3_environment(relay.port).items():
            monkeypatch.setenv(name, value)
        yield relay
