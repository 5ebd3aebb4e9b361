"""What a running station offers to the services beside it."""

from ..dashboard.site import Site
from .station import Station
from .uploads import PhotoCounter


def site_of(station: Station) -> Site:
    """For `dashboard.server.serve`."""
    store, name, clock = station.store, station.settings.name, station.clock
    count_photo = PhotoCounter(store, station.detector, clock)
    return Site(store, name, station.cameras, lambda: [station.health()], station.faults, clock, count_photo)
