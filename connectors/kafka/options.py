"""kafka-python's settings, from what a user may give."""

import difflib
import json
import ssl
from pathlib import Path
from typing import Any

from kafka import KafkaConsumer, KafkaProducer

from connectors.errors import InputError

DEFAULTS = KafkaProducer.DEFAULT_CONFIG | KafkaConsumer.DEFAULT_CONFIG
# Options that have a setting of their own, or that offsets and decoding depend on.
OWN = {
    "bootstrap_servers": "use --brokers",
    "group_id": "use --group",
    "sasl_plain_password": "use --sasl-password-file",
    "ssl_password": "use --tls-key-password-file",
    "enable_auto_commit": "an offset is committed once its images are analysed",
    "key_deserializer": "use --key-from",
    "value_deserializer": "use --payload",
}


def client_option(name: str, text: str) -> tuple[str, Any]:
    """Return an option with its value typed.

    >>> client_option("fetch.max.bytes", "1000"), client_option("client_id", "7")
    (('fetch_max_bytes', 1000), ('client_id', '7'))
    """
    name = name.lower().replace(".", "_").replace("-", "_")
    if name in OWN:
        raise InputError(f"--kafka-option cannot set {name}: {OWN[name]}")
    if name not in DEFAULTS:
        hint = "".join(f"; did you mean {n}?" for n in difflib.get_close_matches(name, DEFAULTS, 1))
        raise InputError(f"--kafka-option: kafka-python has no option {name}{hint}")
    default = DEFAULTS[name]
    if name == "api_version":
        return name, text
    if not (isinstance(default, int | float) or name.endswith("_bytes")) or text == "all":
        return name, text
    try:
        value = json.loads(text.lower())
    except ValueError:
        value = None
    if not isinstance(value, int | float) or isinstance(value, bool) != isinstance(default, bool):
        kind = "true or false" if isinstance(default, bool) else "a number"
        raise InputError(f"--kafka-option: {name} must be {kind}, not {text!r}")
    return name, value


def tls_context(
    authority: Path | None, certificate: Path | None, key: Path | None, password: str | None
) -> ssl.SSLContext:
    """Load the files now, as the client would retry a bad one until its time was up."""
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise InputError(f"--tls-ca: cannot read {authority} as PEM: {error}") from None
    try:
        if certificate:
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(certificate, key, password or "")
    except OSError as error:
        raise InputError(
            f"cannot read {certificate} and {key or certificate} as a PEM certificate and its key; "
            f"check --tls-cert, --tls-key and the key's password: {error}"
        ) from None
    return context
