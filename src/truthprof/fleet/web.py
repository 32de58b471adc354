"""Requests to a server, with credentials that are never shown."""

import os
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlencode, urlsplit

from truthprof.errors import TruthprofError
from truthprof.fleet.destination import Rejected, Unavailable

try:
    import urllib3
except ImportError:
    raise TruthprofError("a server can be reached only with the `fleet` extra: pip install '.[fleet]'") from None

_CONNECTING, _LONGEST_ANSWER, _LONGEST_RETRY = 5, 300, 3600
#: These say that the data is at fault. A refused password or a missing path can be put right, so the data is kept.
_ABOUT_THE_DATA = {400, 413, 415, 422}


def split_url(url: str, what: str) -> SplitResult:
    """No error repeats the text, which may hold a password."""
    try:
        parts = urlsplit(url)
    except ValueError:
        raise TruthprofError(f"the address of {what} is not a URL") from None
    if not parts.netloc.rpartition("@")[2] or "@" in parts.path + parts.query + parts.fragment:
        raise TruthprofError(f"the address of {what} has no host, or a password that is not percent-encoded")
    return parts


def secret(variable: str) -> str:
    """From the environment, or from the file that `VARIABLE_FILE` names."""
    if not (file := os.environ.get(f"{variable}_FILE")):
        return os.environ.get(variable, "")
    try:
        return Path(file).read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise TruthprofError(f"cannot read ${variable}_FILE: {getattr(error, 'strerror', 'it is not UTF-8')}") from None


class Server:
    def __init__(self, url: SplitResult, variables: str, patience: float = 30) -> None:
        """Credentials come from the variables whose names are `variables` and _USER, _PASSWORD or _TOKEN."""
        self.name = f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
        try:
            urllib3.util.parse_url(self.name)
        except ValueError:
            raise TruthprofError(f"{self.name} has no valid host and port") from None
        self._url, self._variables = url, variables
        self._pool = urllib3.PoolManager(timeout=urllib3.Timeout(connect=_CONNECTING, read=patience), retries=False)
        self._credentials()

    def post(
        self, path: str, body: bytes, headers: Mapping[str, str] | None = None, query: Mapping[str, str] | None = None
    ) -> bytes:
        """Raises Unavailable or Rejected. No redirect is followed, since it would take the credentials along."""
        authorization, secrets = self._credentials()
        address = f"{self.name}{path}" + (f"?{urlencode(query)}" if query else "")
        try:
            answer = self._pool.request("POST", address, body=body, headers={**(headers or {}), **authorization})
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            raise Unavailable(f"cannot reach {self.name}: {_without(secrets, str(error.__cause__ or error))}") from None
        if 200 <= answer.status < 300:
            return answer.data
        text = _without(secrets, answer.data.decode(errors="replace"))
        message = f"{self.name} answered {answer.status}: {' '.join(text[:_LONGEST_ANSWER].split())}"
        if answer.status in _ABOUT_THE_DATA:
            raise Rejected(message)
        try:
            wait = urllib3.Retry().get_retry_after(answer) or 0
        except urllib3.exceptions.InvalidHeader:
            wait = 0
        raise Unavailable(message, min(wait, _LONGEST_RETRY))

    def _credentials(self) -> tuple[dict[str, str], list[str]]:
        """The header, and the texts to keep out of messages. Files are read each time, since secrets are rotated."""
        user = unquote(self._url.username or "") or secret(f"{self._variables}_USER")
        password = unquote(self._url.password or "") or secret(f"{self._variables}_PASSWORD")
        if token := secret(f"{self._variables}_TOKEN"):
            if not (token.isascii() and token.isprintable()):
                raise TruthprofError(f"${self._variables}_TOKEN has a character that no header can hold")
            return {"authorization": f"Bearer {token}"}, [token]
        if not (user or password):
            return {}, []
        pair = f"{user or 'default'}:{password}".encode(errors="surrogateescape")  # It need not be UTF-8.
        header = urllib3.make_headers(basic_auth=pair.decode("latin-1"))
        return header, [header["authorization"].split()[1], password]


def _without(secrets: list[str], text: str) -> str:
    for hidden in filter(None, secrets):
        text = text.replace(hidden, "***")
    return text
