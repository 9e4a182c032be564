"""Who may call: the key, and the origins of pages."""

import hmac
import re

from poise.errors import RequestError
from poise.service.messages import MADE_UP_HEADER, TENSOR_HEADER, Fields, Headers, Reply, Request

_OUR_HEADERS = f"authorization, content-type, x-request-id, {MADE_UP_HEADER}, {TENSOR_HEADER}"
_FORBIDDEN = "this origin is not allowed; see --allow-origin"
# Anyone can point a name of theirs at this service, but cannot get a certificate through it.
_CANNOT_BE_REBOUND = re.compile(r"https://.*|http://(localhost|[\d.]+|\[[\da-f:.]+\])(:\d+)?")


class Access:
    def __init__(self, key: bytes | None, origins: set[str]) -> None:
        self._key = key
        self._origins = origins
        self.needs_key = key is not None
        self.is_shared = bool(origins)

    def check_key(self, headers: Fields) -> None:
        if self._key is None:
            return
        scheme, _, token = headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(token.strip().encode("latin-1"), self._key)
        if not (is_right and scheme.lower() == "bearer"):
            raise RequestError(
                "the API key is missing or wrong; send it as 'Authorization: Bearer KEY'",
                "unauthorized",
            )

    def check_origin(self, headers: Fields) -> None:
        """For what a browser lets any page do without asking, such as opening a WebSocket."""
        origin = headers.get("origin", "")
        is_own = origin.partition("://")[2] == headers.get("host")
        is_vouched_for = headers.get("sec-fetch-site") == "same-origin"  # a proxy may change Host
        if origin and not (is_own or is_vouched_for or self._allows(origin)):
            raise RequestError(_FORBIDDEN, "forbidden")

    def check_may_log(self, request: Request) -> None:
        """The log shapes the next policy. With no key, a page must not even pass for our own."""
        self.check_origin(request.headers)
        origin = request.headers["origin"]
        is_safe = self.needs_key or request.is_made_up or _CANNOT_BE_REBOUND.fullmatch(origin)
        if not (is_safe or self._allows(origin)):
            raise RequestError(_FORBIDDEN, "forbidden")

    def sharing(self, headers: Fields) -> Headers:
        """The headers that let the caller's page read a reply, if it may."""
        origin = headers.get("origin", "")
        if not origin or not self._allows(origin):
            return (("vary", "origin"),)
        return (
            ("vary", "origin"),
            ("access-control-allow-origin", "*" if "*" in self._origins else origin),
            ("access-control-expose-headers", f"x-request-id, {TENSOR_HEADER}"),
        )

    def _allows(self, origin: str) -> bool:
        return "*" in self._origins or origin.lower() in self._origins


def preflight(headers: Fields) -> Reply:
    """The origin decides. An allowed page may send any header, as tracing libraries do."""
    allowed = (
        ("access-control-allow-methods", "GET, POST"),
        (
            "access-control-allow-headers",
            headers.get("access-control-request-headers") or _OUR_HEADERS,
        ),
        ("access-control-max-age", "600"),
    )
    return Reply(b"", 204, headers=allowed)
