"""The `dashboard` section of the settings."""

import ipaddress
import os
from contextlib import suppress

from pydantic import Field, SecretStr

from ..core.errors import PestwatchError
from ..core.validation import Section

DEFAULT_PORT = 8765
_SHORTEST_TOKEN = 8


class Dashboard(Section):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int | None = Field(default=None, ge=0, le=65535)
    """By default 8765, or a free one if that is taken."""
    token: SecretStr | None = None

    def at(self, host: str | None, port: int | None) -> "Dashboard":
        """With whichever of the two is given."""
        return self.model_copy(
            update={"host": host or self.host, "port": self.port if port is None else port}
        )

    def checked_token(self) -> str | None:
        """From the settings or PESTWATCH_TOKEN. Only on loopback may there be none."""
        token = (
            self.token.get_secret_value() if self.token else os.environ.get("PESTWATCH_TOKEN", "")
        ).strip()
        remedy = f"set PESTWATCH_TOKEN, or dashboard.token, to {_SHORTEST_TOKEN} or more random characters"
        if not token and not is_loopback(self.host):
            raise PestwatchError(
                f"a dashboard on {self.host} is open to others, so it needs a token; {remedy}"
            )
        if 0 < len(token) < _SHORTEST_TOKEN:
            raise PestwatchError(f"the dashboard's token is too easily guessed; {remedy}")
        return token or None


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"
