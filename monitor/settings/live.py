"""Settings of the processes that follow a topic."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, SecretStr

from monitor.settings.base import Address, File, Settings, Url

LISTEN = "127.0.0.1:9731"


class FollowSettings(Settings):
    stream: str | None = None
    """The metrics' stream label. By default the topic."""
    group: str | None = None
    """The consumer group. By default driftwhy-STREAM, or driftwhy-encode- and the --to-topic."""
    from_beginning: bool = False
    """Start at the beginning of the topic instead of its end. Stored progress goes first."""
    max_lag: NonNegativeInt = 100_000
    """When more records wait, skip a random share of them to catch up. 0 never skips."""


class AccessSettings(Settings):
    listen: Address = LISTEN
    """Where `run` serves HTTP, as HOST:PORT."""
    token: SecretStr | None = None
    token_file: File | None = None
    """A file with the token for pictures, the API and accept. Or set DRIFTWHY_TOKEN."""


class KeepingSettings(Settings):
    checkpoint_every: Annotated[float, Field(gt=0, le=3600)] = 10
    """Seconds between checkpoints. What a crash loses is read from Kafka again."""
    keep_pictures: bool = False
    """Store the incident page's pictures under --state, so that they outlast the topic."""
    external_url: Url | None = None
    """Where people reach the incident page, for the links in alerts."""
    webhook: Url | None = None
    """A URL that is sent each incident's opening, changes and end, as JSON."""
    webhook_token: SecretStr | None = None
    webhook_token_file: File | None = None
    """A file with the webhook's bearer token. Or set DRIFTWHY_WEBHOOK_TOKEN."""
