"""A connection to an MQTT broker, driven by one thread, and made afresh whenever it is lost."""

from __future__ import annotations

import json
import ssl
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from ..core.backoff import Backoff
from ..core.errors import PestwatchError, first_line
from ..core.faults import Faults
from .settings import Mqtt

_KEEPALIVE_SECONDS = 60
_ANSWER_SECONDS = 120.0
_LAST_ANSWER_SECONDS = 5.0


class Connection:
    def __init__(self, settings: Mqtt, client: Client, stopping: threading.Event) -> None:
        self._settings, self._client, self._stopping = settings, client, stopping
        self.inbox: deque[MQTTMessage] = deque()
        self._answers: list[Any] = []
        client.on_message = lambda _client, _data, message: self.inbox.append(message)
        client.on_connect = lambda _client, _data, _flags, answer, _: self._answers.append(answer)
        client.on_subscribe = lambda _client, _data, _id, answers, _: self._answers.extend(answers)
        client.on_publish = lambda _client, _data, _id, answer, _: self._answers.append(answer)

    def open(self, subscription: str) -> None:
        self._client.connect(*self._settings.address, _KEEPALIVE_SECONDS)
        self._await_answer("the connection")
        self._client.subscribe(f"{self._settings.topic}/{subscription}", qos=1)
        self._await_answer("a subscription")

    def publish(self, topic: str, value: Any, retain: bool = False) -> None:
        """Returns once the broker has it."""
        payload = json.dumps(value, separators=(",", ":"))
        self._client.publish(f"{self._settings.topic}/{topic}", payload, qos=1, retain=retain)
        self._await_answer("a message")

    def listen(self, seconds: float) -> None:
        """Returns when something has arrived, or after that long."""
        # A refusal explains the end of the connection better than the end itself.
        if self._client.loop(seconds) != MQTTErrorCode.MQTT_ERR_SUCCESS and not self._answers:
            raise ConnectionError("the connection was lost")

    def close(self) -> None:
        self._client.disconnect()
        if socket := self._client.socket():
            with suppress(OSError):
                socket.close()

    def _await_answer(self, subject: str) -> None:
        asked = time.monotonic()
        while not self._answers:
            if time.monotonic() - asked > (
                _LAST_ANSWER_SECONDS if self._stopping.is_set() else _ANSWER_SECONDS
            ):
                raise TimeoutError("it does not answer")
            self.listen(1.0)
        if (answer := self._answers.pop()).is_failure:
            raise ConnectionError(f"it refused {subject}: {str(answer).lower()}")


class Broker:
    """Raises PestwatchError if the certificates cannot be read."""

    def __init__(self, settings: Mqtt, faults: Faults) -> None:
        self._settings, self._faults = settings, faults
        # Not the store's identity: a broker drops one of two clients with an id, and a clone has the same.
        self._client_id = f"pw-{uuid.uuid4().hex[:20]}"
        self._tls = _tls_context(settings) if settings.tls else None

    def stay_connected(
        self, subscription: str, session: Callable[[Connection], None], stopping: threading.Event
    ) -> None:
        """Runs `session` on one connection after another, until it returns or `stopping` is set."""
        backoff = Backoff()
        while True:
            try:
                with closing(Connection(self._settings, self._new_client(), stopping)) as connection:
                    connection.open(subscription)
                    self._faults.clear("broker")
                    backoff.reset()
                    return session(connection)
            except OSError as error:
                self._faults.set(
                    "broker",
                    f"broker {self._settings.broker}: {error.strerror or first_line(error)}; "
                    "trying again, and no count is lost meanwhile",
                )
            if stopping.wait(backoff.next_pause()):
                return

    def _new_client(self) -> Client:
        client = Client(CallbackAPIVersion.VERSION2, self._client_id, reconnect_on_failure=False)
        if self._settings.username:
            password = self._settings.password
            client.username_pw_set(self._settings.username, password.get_secret_value() if password else None)
        if self._tls:
            client.tls_set_context(self._tls)
        return client


def _tls_context(settings: Mqtt) -> ssl.SSLContext:
    file = settings.ca_file
    try:
        context = ssl.create_default_context(cafile=file)
        if file := settings.cert_file:
            context.load_cert_chain(file, settings.key_file, password="")  # never a prompt
    except OSError as error:
        raise PestwatchError(
            f"{file} cannot be used for TLS ({error.strerror}); give PEM files, and a key with no passphrase"
        ) from None
    return context
