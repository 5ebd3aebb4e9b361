"""What a running station offers to the services beside it."""

from ..dashboard.site import Site
from .station import Station


def site_of(station: Station) -> Site:
    """For `dashboard.server.serve`."""
    name, faults = station.settings.name, station.faults
    return Site(station.store, name, station.cameras, lambda: [station.health()], faults, station.clock)
