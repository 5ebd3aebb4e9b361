"""Reading the alerts."""

from .records import Alert
from .store import Store


def last_alert_id(store: Store) -> int:
    return int(store.query("SELECT coalesce(max(id), 0) FROM alerts")[0][0])


def alerts_after(store: Store, number: int) -> list[Alert]:
    return store.records(Alert, "id > ? ORDER BY id", number)
