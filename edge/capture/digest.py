"""Signing in to a camera with a SHA-256 digest (RFC 7616). FFmpeg knows only MD5."""

import hashlib
import secrets
import socket
import ssl
from contextlib import suppress
from email.utils import quote
from http.client import HTTPException, parse_headers
from urllib.parse import unquote, urlsplit
from urllib.request import parse_http_list, parse_keqv_list

from .address import Address

_HASHES = {"SHA-256": "sha256", "SHA256": "sha256", "SHA-512-256": "sha512_256"}
_PORTS = {"http": 80, "https": 443, "rtsp": 554, "rtsps": 322}


def sha_challenge(address: Address, timeout_seconds: float) -> dict[str, str] | None:
    """The fields of the camera's challenge, if it names such a hash."""
    with suppress(OSError, ValueError, IndexError, HTTPException):
        for offer in _offers(address, timeout_seconds) if address.credentials else ():
            kind, _, rest = offer.partition(" ")
            fields = parse_keqv_list(parse_http_list(rest)) if kind.lower() == "digest" else {}
            if "nonce" in fields and _hash_name(fields):
                return fields
    return None


def answer(challenge: dict[str, str], address: Address) -> str:
    """The Authorization header for one GET."""

    def hashed(*parts: str) -> str:
        return hashlib.new(_hash_name(challenge), ":".join(parts).encode()).hexdigest()

    user, _, password = map(unquote, address.credentials.partition(":"))
    realm, nonce, own_nonce = challenge.get("realm", ""), challenge["nonce"], secrets.token_hex(8)
    key = hashed(user, realm, password)
    if challenge["algorithm"].lower().endswith("-sess"):
        key = hashed(key, nonce, own_nonce)
    quoted = {"username": user, "realm": realm, "nonce": nonce, "uri": _target(address)}
    plain, counters = {"algorithm": challenge["algorithm"]}, []
    if "qop" in challenge:
        plain |= {"qop": "auth", "nc": "00000001"}
        quoted["cnonce"], counters = own_nonce, [plain["nc"], own_nonce, "auth"]
    if "opaque" in challenge:
        quoted["opaque"] = challenge["opaque"]
    quoted["response"] = hashed(key, nonce, *counters, hashed("GET", quoted["uri"]))
    fields = plain | {name: f'"{quote(value)}"' for name, value in quoted.items()}
    return "Digest " + ", ".join(f"{name}={value}" for name, value in fields.items())


def _hash_name(challenge: dict[str, str]) -> str:
    return _HASHES.get(challenge.get("algorithm", "").upper().removesuffix("-SESS"), "")


def _target(address: Address) -> str:
    return "/" + address.tail.partition("#")[0].removeprefix("/")


def _offers(address: Address, timeout_seconds: float) -> list[str]:
    url = address._replace(credentials="").url
    parts = urlsplit(url)
    if parts.scheme.startswith("rtsp"):
        request = f"DESCRIBE {url} RTSP/1.0\r\nCSeq: 1\r\n\r\n"
    else:
        request = f"GET {_target(address)} HTTP/1.1\r\nHost: {address.host}\r\nConnection: close\r\n\r\n"
    link = socket.create_connection((parts.hostname, parts.port or _PORTS[parts.scheme]), timeout_seconds)
    if parts.scheme.endswith("s"):
        # As FFmpeg does: a camera signs its own certificate.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        link = context.wrap_socket(link, server_hostname=parts.hostname)
    with link, link.makefile("rb") as reply:
        link.sendall(request.encode())
        reply.readline(1024)
        return parse_headers(reply).get_all("WWW-Authenticate", [])
