"""What a station checks every few seconds, besides its cameras' threads."""

from ..core.faults import Faults
from ..reports.overview import overdue_traps
from ..reports.periods import DAY
from ..store.database import WriteFailedError
from ..store.sources import last_arrival
from ..store.store import Store


def check_disk(store: Store, faults: Faults) -> None:
    pictures = store.pictures
    try:
        store.keep_room()
        if pictures.squeezed:
            problem = "the disk is full; photos and crops are being deleted to keep the counts"
        elif pictures.store_bytes() > pictures.cap_bytes:
            problem = "the counts alone are larger than max_store_mb, so no crop is kept; raise it"
        else:
            return faults.clear("disk")
    except OSError as error:
        problem = f"{error.strerror}; check the disk"
    faults.set("disk", f"{store.folder}: {problem}")


def check_deliveries(store: Store, faults: Faults, trap: str, now: float) -> None:
    """A camera that fills a watched folder fails in silence. Old photos that have just come are no fault."""
    try:
        arrived = last_arrival(store, trap)
        is_overdue = arrived and now - arrived > DAY and overdue_traps(store, now, trap)
    except WriteFailedError:  # a failing disk is a fault of its own, and no reason to stop counting
        return
    if is_overdue:
        remedy = "check its camera, and how its photos get to its folder"
        faults.set(f"photos of {trap}", f"{trap} is overdue for a photo; {remedy}")
    else:
        faults.clear(f"photos of {trap}")
