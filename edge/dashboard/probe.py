"""A container's health check: `python -m pestwatch.edge.dashboard.probe PORT` exits with 0 if all is well."""

import os
import sys
from http.client import HTTPConnection

if __name__ == "__main__":
    token = os.environ.get("PESTWATCH_TOKEN", "").strip()
    link = HTTPConnection("127.0.0.1", int(sys.argv[1]), timeout=10)
    try:
        link.request("GET", "/healthz", headers={"Authorization": f"Bearer {token}"} if token else {})
        answer = link.getresponse()
    except OSError as error:
        sys.exit(f"the station does not answer ({error})")
    print(answer.read().decode())
    sys.exit(answer.status != 200)
