"""The base class of settings, and the kinds of value that they take."""

import re
import time
from pathlib import Path
from typing import Annotated, Any, ClassVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from connectors.times import parse_time

SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _split(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return value if isinstance(value, list | tuple) else [value]


def _pairs(value: Any) -> list[tuple[str, str]]:
    """Read NAME=VALUE items, or a TOML table. A comma parts items only if a NAME= follows it."""
    if isinstance(value, dict):
        if nested := [name for name, item in value.items() if isinstance(item, dict | list)]:
            raise ValueError(f"{nested[0]} needs one value; put quotes around a name with dots")
        value = [f"{n}={str(v).lower() if isinstance(v, bool) else v}" for n, v in value.items()]
    items = re.split(r",(?=[^,=]+=)", value) if isinstance(value, str) else _split(value)
    parts = [str(item).partition("=") for item in items]
    if not all(name.strip() and equals for name, equals, _ in parts):
        raise ValueError("write each as NAME=VALUE")
    return [(name.strip(), text.strip()) for name, _, text in parts]


def _moment(value: Any) -> float:
    if ago := re.fullmatch(r"(\d+(?:\.\d+)?)([smhd])", str(value)):
        return time.time() - float(ago[1]) * SECONDS[ago[2]]
    return parse_time(str(value))


def _address(value: str) -> str:
    host, colon, port = value.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536) or "/" in host:
        raise ValueError(f"{value!r} is not HOST:PORT")
    return value


def _url(value: str) -> str:
    parts = urlsplit(value)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("it must start with http:// or https:// and a host")
    if parts.username or not re.fullmatch(r"[!-~]+", value):
        raise ValueError("it must have no spaces, no user name, and only ASCII characters")
    return value


def _brokers(value: Any) -> str:
    return ",".join(_address(str(broker)) for broker in _split(value))


def _topic(value: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,249}", value, re.ASCII):
        raise ValueError(f"{value!r} is not a topic name: use letters, digits, '.', '_' and '-'")
    return value


def _topics(value: Any) -> str:
    return ",".join(_topic(str(topic)) for topic in _split(value) or [""])


def _device(value: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", value):
        raise ValueError(f"{value!r} is not auto, cpu, cuda or cuda:N")
    return value


# Marks a setting whose flag may be given more than once.
REPEATED = "repeated"

Listed = BeforeValidator(_split)
Names = Annotated[tuple[str, ...], Listed, REPEATED]
Pairs = Annotated[tuple[tuple[str, str], ...], BeforeValidator(_pairs), REPEATED]
File = Annotated[Path, AfterValidator(Path.expanduser)]
Moment = Annotated[float, BeforeValidator(_moment)]
Brokers = Annotated[str, BeforeValidator(_brokers)]
Share = Annotated[float, Field(ge=0, le=1)]
Penalty = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Address = Annotated[str, AfterValidator(_address)]
Url = Annotated[str, AfterValidator(_url)]
Device = Annotated[str, AfterValidator(_device)]
Topic = Annotated[str, AfterValidator(_topic)]
Topics = Annotated[str, BeforeValidator(_topics)]


class Settings(BaseModel):
    # The docstring under a field is its help.
    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True, defer_build=True
    )

    positional: ClassVar[tuple[str, ...]] = ()
