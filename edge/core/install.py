"""The pip command that adds an extra to pestwatch, however it was installed."""

import json
from importlib.metadata import distributions
from urllib.parse import urlsplit


def install_command(extra: str) -> str:
    """pestwatch is on no index, so it names what pip installed from; see PEP 610."""
    installed = next(iter(distributions(name="pestwatch")), None)
    origin = json.loads((installed and installed.read_text("direct_url.json")) or "{}")
    if "url" not in origin:
        return f'pip install "pestwatch[{extra}]"'  # which pip settles from what is installed
    address = origin["url"]
    if checkout := origin.get("vcs_info"):
        address = f"{checkout['vcs']}+{address}@{checkout['commit_id']}"
    elif origin.get("dir_info", {}).get("editable"):
        from urllib.request import url2pathname  # slow to load

        return f'pip install -e "{url2pathname(urlsplit(address).path)}[{extra}]"'
    return f'pip install "pestwatch[{extra}] @ {address}"'
