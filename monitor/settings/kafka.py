"""Settings that say how to reach Kafka, and what its records hold."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, SecretStr, model_validator

from monitor.settings.base import File, Names, Pairs, Settings

Upper = BeforeValidator(lambda value: str(value).upper())
Lower = BeforeValidator(lambda value: str(value).lower())


class ConnectionSettings(Settings):
    tls: bool = False
    """Connect to Kafka with TLS. --tls-ca and --tls-cert imply it."""
    tls_ca: File | None = None
    """The PEM certificates that the brokers' must be signed by. By default the system's."""
    tls_cert: File | None = None
    """This client's PEM certificate, for mutual TLS."""
    tls_key: File | None = None
    """Its PEM key, unless the certificate's file holds it."""
    tls_key_password: SecretStr | None = None
    tls_key_password_file: File | None = None
    """A file with that key's password. Or set DRIFTWHY_TLS_KEY_PASSWORD."""
    sasl_mechanism: Annotated[Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], Upper] | None = (
        None
    )
    """Log in to Kafka with PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."""
    sasl_username: str | None = None
    """The user to log in as."""
    sasl_password: SecretStr | None = None
    sasl_password_file: File | None = None
    """A file with that user's password. Or set DRIFTWHY_SASL_PASSWORD."""
    kafka_option: Pairs = ()
    """A further option of kafka-python, as NAME=VALUE. May be repeated."""

    @model_validator(mode="after")
    def _has_whole_credentials(self) -> Self:
        if self.tls_key and not self.tls_cert:
            raise ValueError("--tls-key needs --tls-cert")
        if self.sasl_username and not self.sasl_mechanism:
            raise ValueError("--sasl-username needs --sasl-mechanism")
        has_password = self.sasl_password or self.sasl_password_file
        if self.sasl_mechanism and not (self.sasl_username and has_password):
            raise ValueError(
                "--sasl-mechanism needs --sasl-username, and --sasl-password-file or "
                "DRIFTWHY_SASL_PASSWORD"
            )
        return self


class IgnoreSettings(Settings):
    ignore: Names = ()
    """Columns or concepts to leave out, as A,B,..."""


class PayloadSettings(ConnectionSettings, IgnoreSettings):
    payload: Annotated[Literal["raw", "json", "kserve", "seldon", "embeddings"], Lower] = "raw"
    """What a record's value is: raw (an image), json, kserve, seldon or embeddings."""
    image_from: str | None = None
    """The path to the image, such as frame.jpeg, or the name of a V2 request's input."""
    id_from: str | None = None
    """The header or field that names an image. By default `id`."""
    key_from: str | None = None
    """The header or field that names an image's source. By default the record's key does."""
    concept_from: Names = ()
    """A header or field that is a concept or an object of them, as [NAME=]WHERE. Repeatable."""
    match: Pairs = ()
    """Read only records with this header or field, as NAME=VALUE. May be repeated."""
    tensors: Annotated[Literal["auto", "0-255", "0-1", "preprocessed"], Lower] = "auto"
    """What a tensor's values are: 0-255, 0-1, preprocessed (the model's input) or auto."""

    @model_validator(mode="after")
    def _has_a_payload_with_fields(self) -> Self:
        if self.image_from and self.payload == "raw":
            raise ValueError("--image-from needs --payload json, kserve or seldon")
        return self
