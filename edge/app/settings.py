"""All of a station's settings: what it counts, and the services that run beside it."""

from ..dashboard.settings import Dashboard
from ..fleet.settings import Mqtt, Notify, Webhook
from ..station.settings import StationSettings


class Settings(StationSettings):
    dashboard: Dashboard = Dashboard()
    mqtt: Mqtt | None = None
    webhook: Webhook | None = None
    notify: Notify = ()
