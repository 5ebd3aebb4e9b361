import threading

import pytest
from hook import hook
from served import AWKWARD, NOW

from pestwatch.edge.core.faults import Faults
from pestwatch.edge.fleet.settings import Webhook
from pestwatch.edge.fleet.webhook import WebhookSender
from pestwatch.edge.store.records import Alert, Batch
from pestwatch.edge.store.store import Store


def test_each_new_alert_is_posted_in_order_until_it_is_accepted(tmp_path):
    faults, stopping = Faults(), threading.Event()
    stopping.set()
    with Store(tmp_path, counting=True) as store, hook([500, 302]) as (address, posts):

        def raise_alert(text):
            store.commit(Batch([Alert(store.new_id(), "trap", NOW, "threshold", "rule", text)]))

        def start_and_try_once():
            settings = Webhook(url=f"{address}/s3cret", token="t0ken")
            WebhookSender(store, "north", settings, faults).run(stopping)

        raise_alert("from before there was a webhook")
        start_and_try_once()
        raise_alert(AWKWARD)
        raise_alert("second")
        for status in ("500", "302"):
            start_and_try_once()
            assert status in faults.current()["webhook"] and "s3cret" not in faults.current()["webhook"]
        start_and_try_once()
        start_and_try_once()
    assert [alert["text"] for _, _, alert in posts] == [AWKWARD] * 3 + ["second"]
    assert len({alert["id"] for _, _, alert in posts}) == 2
    assert {(path, headers["Authorization"]) for path, headers, _ in posts} == {("/s3cret", "Bearer t0ken")}
    assert faults.current() == {}


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "alerts.txt"},
        {"url": "ftp://host/alerts"},
        {"url": "https://host/a b"},
        {"url": "https://user:pw@host/"},
        {"url": "https://host/", "token": "two\nlines"},
    ],
)
def test_senseless_settings_are_refused(settings):
    with pytest.raises(ValueError, match=r"give|holds no"):
        Webhook(**settings)
