"""Who may call: the key, and the origins of pages."""

import hmac

from poise.errors import RequestError
from poise.service.messages import MADE_UP_HEADER, TENSOR_HEADER, Fields, Headers, Reply

_OUR_HEADERS = f"authorization, content-type, x-request-id, {MADE_UP_HEADER}, {TENSOR_HEADER}"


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
        is_foreign = origin and origin.partition("://")[2] != headers.get("host")
        if is_foreign and not self._allows(origin):
            raise RequestError("this origin is not allowed; see --allow-origin", "forbidden")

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
