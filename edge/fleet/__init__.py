"""Stations that publish over MQTT, the collector that gathers them, and alerts by webhook."""
