"""The web page and JSON API of a station, a collector or a store on its own."""
