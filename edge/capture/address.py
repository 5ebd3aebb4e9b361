"""Camera addresses, and showing them without their secrets.

A secret may be anywhere in an address, under any name, so only what is known to be safe is shown.
"""

import hashlib
import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote

CSI_ADDRESS = re.compile(r"csi://(\d{1,2})/?(?:\?(\d{2,5})x(\d{2,5})(?:@(\d{1,3}))?)?", re.I)

_SCHEME = r"(?i:[a-z][\w+.-]+://|(?:rtsp|http)s?:/)"
_IP = r"(?:\d{1,3}(?:\.\d{1,3}){3}|\[[\da-fA-F:.]+\]|localhost)"
_PORT = r"(?::\d{1,5})?"
_HOST = re.compile(rf"(?:{_IP}|[\w.-]*){_PORT}")
_HOST_THEN_PATH = re.compile(rf"(?:[^/?#]*@)?(?:{_IP}|[\w-]+(?:\.[\w-]+)+){_PORT}/|[\w-]+/")
# What camera makers build their paths from. Longer numbers may be PINs.
_WORD = (
    r"(?:stream(?:ing)?|channels?|chn?|cam(?:era)?|video|live|main|sub|subtype|media|profile|preview|picture"
    r"|image|snap(?:shot)?|still|capture|clip|realmonitor|onvif|isapi|axis|cgi|bin|action|unicast|amp|sdp"
    r"|h26[45]|mjpe?g|jpe?g|mp4|mkv|avi|m3u8|\d{1,3}(?!\d))"
)
_SAFE_TAIL = re.compile(rf"(?:[/?&](?:{_WORD}[-_.=]?){{0,6}}(?=[/?&]|\Z))*", re.I)
_TAG = re.compile(r"#[\da-f]{6}\Z")
_PASSWORD_PARAMETER = re.compile(r"([?&]\w*(?:pass(?:word|wd)?|pwd|pas)=)[^&;]*", re.I)

_END = r"(?=[:;,.)'\"]*(?:\s|\Z))"
_IN_TEXT = re.compile(rf"(?<![\w+.-]){_SCHEME}\S*?{_END}")
_WITHOUT_SCHEME = re.compile(r"(?<![^\s/'\"])[\w.-]{2,}:(?![/\\])\S+@(?=\w)")
# Links and placeholders in advice. A camera comes into a message by its name.
_ADVICE = re.compile(
    r"https://[\w./-]+|file:.*|csi://\w*|git\+\w+://(?:git@)?[^:@]*(?:@\w+)?"
    r"|\w+:/+(?:(?:user:password@)?host(?:\[:port]|/topic)?)?"
)
_QUERY = re.compile(r"\?[^\s=]*=\S*")


class Address(NamedTuple):
    scheme: str
    """With its colon and slashes."""
    credentials: str
    host: str
    """With its port."""
    tail: str

    @classmethod
    def parse(cls, text: str) -> "Address":
        """People paste passwords unescaped, so they run to the last @ that is not plainly in the path."""
        scheme = found[0] if (found := re.match(_SCHEME, text)) else ""
        rest = text[len(scheme) :]
        at = rest.rfind("@", 0, found.end() if (found := _HOST_THEN_PATH.match(rest)) else None)
        host = re.split(r"[/?#]", rest[at + 1 :])[0]
        return cls(scheme.lower(), rest[: max(at, 0)], host, rest[at + 1 + len(host) :])

    @property
    def url(self) -> str:
        """With its password escaped, so that a / ? or # in it does not end the host's name."""
        user, colon, password = self.credentials.partition(":")
        credentials = f"{quote(user, safe='%')}{colon}{quote(password, safe='%')}@" * bool(self.credentials)
        return f"{self.scheme}{credentials}{self.host}{self.tail}"


def source_name(text: str) -> str:
    """The safe parts of an address, and a tag that tells it from others. Any other text is left as it is.

    The tag leaves the password out, so a camera keeps its name and its history when that is changed.
    """
    if not re.match(_SCHEME, text) or CSI_ADDRESS.fullmatch(text):
        return text
    untagged = _TAG.sub("", text)
    if "***" in untagged != text and _safe_parts(Address.parse(untagged)) == untagged:
        return text
    address = Address.parse(text)
    if "***" not in (shown := _safe_parts(address)):
        return shown
    user, tail = address.credentials.partition(":")[0], _PASSWORD_PARAMETER.sub(r"\1", address.tail)
    return f"{shown}#{_tag(f'{address.scheme}{user}@{address.host}{tail}')}"


def redact(text: str) -> str:
    """A message with the secrets of any address in it hidden."""
    kept = []
    while found := _IN_TEXT.search(text):
        before, address, text = text[: found.start()], found[0], text[found.end() :]
        name = address if (before or text) and _ADVICE.fullmatch(address) else source_name(address)
        if name != address and (
            spaced := re.match(r"(?:(?!://).)*@\S*?" + _END, text)
        ):  # a password's spaces
            name, text = source_name(address + spaced[0]), text[spaced.end() :]
        kept += [_without_secrets(before), name]
    return "".join([*kept, _without_secrets(text)])


def name_in_version_1(address: str) -> str:
    """What a store of version 1 calls a camera. It may hold secrets: show only its `source_name`."""
    address = re.sub(r"([a-zA-Z][\w+.-]*:/{1,2}[^:/\s]*):.*@", r"\1:***@", address)
    keys = r"pass(?:word|wd)?|pwd|pas|token|secret|key|auth|sig(?:nature)?"
    return re.sub(rf"((?:{keys})=)[^&\s]*", r"\1***", address, flags=re.I)


def _safe_parts(address: Address) -> str:
    scheme, credentials, host, tail = address
    # With an @ on either side of a slash, what looks like the host may be a piece of a secret.
    is_in_doubt = "@" in tail or bool(re.search(r"[/?#].*=|:\d+[/?]", credentials))
    is_in_doubt |= not scheme.startswith(("rtsp", "http", "mqtt"))  # chat services put keys in a host's place
    if not re.fullmatch(_IP + _PORT if is_in_doubt else _HOST, host):
        return f"{scheme}***"
    safe = found[0] if (found := _SAFE_TAIL.match(tail)) else ""
    hidden = f"{tail[len(safe)]}***" if safe != tail else ""
    return f"{scheme}{'***@' * bool(credentials)}{host}{safe}{hidden}"


def _without_secrets(text: str) -> str:
    """For an address whose scheme was forgotten."""
    return _QUERY.sub("?***", _WITHOUT_SCHEME.sub("***@", text))


@lru_cache(maxsize=256)
def _tag(identity: str) -> str:
    """Slow and short, so that it is of little use for guessing what is hidden."""
    return hashlib.pbkdf2_hmac("sha256", identity.encode(errors="replace"), b"pestwatch", 100_000, 3).hex()
