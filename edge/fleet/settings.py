"""The `mqtt`, `webhook` and `notify` sections of the settings."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator, model_validator

from ..core.durations import Duration
from ..core.validation import Section


class Mqtt(Section):
    broker: str
    """mqtt://host[:port], or mqtts://host[:port] for TLS."""
    username: str | None = None
    password: SecretStr | None = None
    ca_file: Path | None = None
    """By default, the system's authorities."""
    cert_file: Path | None = None
    key_file: Path | None = None
    topic: str = Field(default="pestwatch", pattern=r"^[^+#$/][^+#]*$", max_length=200)
    send_every: Duration = 2.0
    health_every: Duration = 60.0

    @field_validator("broker")
    @classmethod
    def _is_address(cls, address: str) -> str:
        if "@" in address:
            raise ValueError("give the username and password on their own, not in the address")
        parts = urlsplit(address)
        if (
            parts.scheme not in ("mqtt", "mqtts")
            or not parts.hostname
            or parts.path.strip("/")
            or parts.port == 0
        ):
            raise ValueError("give mqtts://host[:port], or mqtt://host[:port] for no TLS")
        return address

    @model_validator(mode="after")
    def _is_complete(self) -> "Mqtt":
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError("certificates are for TLS; begin the broker's address with mqtts://")
        if self.password and not self.username:
            raise ValueError("a password needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("a key file needs its certificate")
        return self

    @property
    def tls(self) -> bool:
        return urlsplit(self.broker).scheme == "mqtts"

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(self.broker)
        return parts.hostname or "", parts.port or (8883 if self.tls else 1883)


class Webhook(Section):
    url: SecretStr
    """Secret, because chat services put the key in the path."""
    token: SecretStr | None = None

    @field_validator("url")
    @classmethod
    def _is_address(cls, url: SecretStr) -> SecretStr:
        text = url.get_secret_value()
        parts = urlsplit(text)
        if parts.scheme not in ("http", "https") or not parts.hostname or not _is_plain(text):
            raise ValueError("give an http:// or https:// address, with no spaces or accents")
        if "@" in parts.netloc:
            raise ValueError("give a token on its own, not a password in the address")
        return url

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token and not _is_plain(token.get_secret_value()):
            raise ValueError("a token holds no spaces, line breaks or accents")
        return token


def _is_plain(text: str) -> bool:
    return all("!" <= char <= "~" for char in text)


def _is_service(address: SecretStr) -> SecretStr:
    from .notify import service_at  # Apprise takes a second to load

    service_at(address.get_secret_value())
    return address


Notify = Annotated[
    tuple[Annotated[SecretStr, AfterValidator(_is_service)], ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value or ()),
]
"""One Apprise address, or several. They hold keys and passwords."""
