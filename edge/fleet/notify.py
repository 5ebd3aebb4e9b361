"""Sends each alert by push, chat or e-mail, through Apprise."""

import logging
import re
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from functools import partial

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType
from pydantic import SecretStr

from ..core.faults import Faults
from ..store.store import Store
from .notices import AlertSender, DeliveryError, Notice

_TITLES = {"threshold": "over the threshold", "saturated": "a card is nearly full", "fault": "a fault"}


def service_at(address: str) -> NotifyBase:
    """Raises ValueError for an address that Apprise cannot use."""
    # Its log quotes addresses and servers' answers, which may hold keys.
    logging.getLogger("apprise").propagate = False
    # A redirect would take the key elsewhere. The pictures would be fetched from Apprise's own site.
    asset = AppriseAsset(
        app_id="pestwatch", app_desc="pestwatch", app_url="", image_url_mask="", image_url_logo="",
        http_redirects=False, async_mode=False,
    )  # fmt: skip
    if not (service := Apprise.instantiate(address, asset)):
        raise ValueError(
            "give an Apprise address, such as ntfys://host/topic or mailtos://user:password@host"
        )
    return service


def notify_senders(
    store: Store, station: str, addresses: Iterable[SecretStr], faults: Faults
) -> list[AlertSender]:
    """One for each address, so that a service that is down holds up no other."""
    senders, seen = [], Counter[str]()
    for address in addresses:
        service = service_at(address.get_secret_value())
        # Named with no part of the address, so that what is waiting still goes when a wrong key is put right.
        seen[name := f"{service.service_name} service"] += 1
        name += f" {seen[name]}" if seen[name] > 1 else ""
        senders.append(AlertSender(store, station, name, partial(_send, name, Apprise(service)), faults))
    return senders


def _send(name: str, service: Apprise, notice: Notice) -> None:
    body = f"{notice['text']} ({datetime.fromisoformat(notice['time']):%Y-%m-%d %H:%M})"
    title = f"{notice['station']}: {_TITLES[notice['kind']]}"
    with service.notify(body, title, NotifyType.WARNING, NotifyFormat.TEXT) as result:
        if not result:
            status = re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in result.logs()))
            cause = f"it answered {status[1]}" if status else "it could not be reached, or refused the alert"
            raise DeliveryError(f"{name}: {cause}")
