"""Alerts through Apprise, to web and mail servers on loopback."""

import email.policy
import io
import logging
import socket
import threading
from contextlib import contextmanager

import pytest
from aiosmtpd.controller import Controller
from hook import hook
from pydantic import TypeAdapter, ValidationError

from pestwatch.edge.core.faults import Faults
from pestwatch.edge.core.validation import first_problem
from pestwatch.edge.fleet.notify import notify_senders
from pestwatch.edge.fleet.settings import Notify
from pestwatch.edge.store.records import Alert, Batch
from pestwatch.edge.store.store import Store

NOON = 1781524800
AWKWARD = "<b>O'Neill's</b> & 粉虱"


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path, counting=True) as opened:
        opened.set_note("timezone", "UTC")
        yield opened


@pytest.fixture
def log():
    """What the program would print."""
    handler = logging.StreamHandler(io.StringIO())
    logging.getLogger().addHandler(handler)
    yield handler.stream
    logging.getLogger().removeHandler(handler)


def raise_alert(store, text):
    store.commit(Batch([Alert(store.new_id(), "trap", NOON, "threshold", "rule", text)]))


def start_and_try_once(store, addresses):
    """Returns the faults."""
    faults, stopping = Faults(), threading.Event()
    stopping.set()
    for sender in notify_senders(store, "north", TypeAdapter(Notify).validate_python(addresses), faults):
        sender.run(stopping)
    return faults.current()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def mail_server(port):
    class Inbox(list):
        async def handle_DATA(self, _server, _session, envelope):
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    server = Controller(inbox := Inbox(), "127.0.0.1", port)
    server.start()
    try:
        yield inbox
    finally:
        server.stop()


def test_each_new_alert_is_pushed_in_order_until_it_is_accepted(store, log):
    with hook([500, 302]) as (address, posts):
        gotify = f"{address.replace('http', 'gotify')}/s3cret"
        raise_alert(store, "from before there was a service")
        start_and_try_once(store, gotify)
        raise_alert(store, AWKWARD)
        raise_alert(store, "second")
        for status in ("500", "302"):
            (fault,) = start_and_try_once(store, gotify).values()
            assert status in fault and "s3cret" not in fault
        assert start_and_try_once(store, gotify) == start_and_try_once(store, gotify) == {}
    texts = [f"{text} (2026-06-15 12:00)" for text in [AWKWARD] * 3 + ["second"]]
    assert [body["message"] for _, _, body in posts] == texts
    assert {(path, headers["X-Gotify-Key"]) for path, headers, _ in posts} == {("/message", "s3cret")}
    assert "s3cret" not in log.getvalue() and not store.query("SELECT 1 FROM notes WHERE key LIKE '%s3cret%'")


def test_a_mail_server_that_is_down_holds_up_no_other_service_and_loses_nothing(store):
    port = free_port()
    with hook() as (address, posts):
        addresses = [
            f"mailto://127.0.0.1:{port}?from=trap@example.org&to=grower@example.org",
            f"{address.replace('http', 'ntfy')}/farm?mode=private",
        ]
        start_and_try_once(store, addresses)
        raise_alert(store, AWKWARD)
        assert list(start_and_try_once(store, addresses)) == ["E-Mail service"] and len(posts) == 1
        with mail_server(port) as inbox:
            assert start_and_try_once(store, addresses) == start_and_try_once(store, addresses) == {}
    ((_, _, push),), (mail,) = posts, inbox
    assert push["topic"] == "farm" and push["message"].startswith(AWKWARD)
    assert (mail["To"], mail["Subject"]) == ("grower@example.org", "north: over the threshold")
    assert mail.get_content_type() == "text/plain" and AWKWARD in mail.get_content()


@pytest.mark.parametrize("address", ["s3cret", "nosuchservice://s3cret@127.0.0.1", "tgram://s3cret"])
def test_an_address_that_cannot_work_is_refused_and_not_repeated(address, log):
    with pytest.raises(ValidationError) as refusal:
        TypeAdapter(Notify).validate_python(address)
    problem = first_problem(refusal.value)
    assert "give an Apprise address" in problem and "s3cret" not in problem + log.getvalue()
