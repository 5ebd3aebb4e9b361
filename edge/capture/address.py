"""Camera addresses, and keeping their passwords out of sight."""

import re
from urllib.parse import quote

# People paste passwords unescaped, so the credentials run to the last @ whatever they hold.
_CREDENTIALS = re.compile(r"(?P<user>[a-zA-Z][\w+.-]*:/{1,2}[^:/\s]*):(?P<password>.*)@")
_SECRET_PARAMETER = re.compile(
    r"((?:pass(?:word|wd)?|pwd|pas|token|secret|key|auth|sig(?:nature)?)=)[^&\s]*", re.I
)
_WITHOUT_SCHEME = re.compile(r"(^|\s)([\w.-]{2,}):(?!/)\S+@(?=\w)")
_PORT_THEN_PATH = re.compile(r"\d{2,5}/")


def redact(text: str) -> str:
    """The text with any address's password hidden."""
    text = _CREDENTIALS.sub(r"\g<user>:***@", text)
    text = _WITHOUT_SCHEME.sub(r"\1\2:***@", text)
    return _SECRET_PARAMETER.sub(r"\1***", text) if "://" in text else text


def escape_password(url: str) -> str:
    """The address with its password escaped, so that a / ? or # in it does not end the host's name."""
    found = _CREDENTIALS.match(url)
    if not found or ("." in found["user"] and _PORT_THEN_PATH.match(found["password"])):
        return url
    return f"{found['user']}:{quote(found['password'], safe='%')}@{url[found.end() :]}"
