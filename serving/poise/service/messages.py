"""Requests and replies, as handlers see them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import orjson

from poise.errors import RequestError
from poise.files import decode

if TYPE_CHECKING:
    from poise.service.core import Service

TENSOR_HEADER = "inference-header-content-length"

STATUSES = {
    **dict.fromkeys(("bad_request", "bad_json", "bad_state", "bad_mask"), 400),
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "timeout": 408,
    "too_large": 413,
    "unsupported_encoding": 415,
    "headers_too_large": 431,
    "internal": 500,
}


@dataclass(slots=True)
class Request:
    method: str
    headers: dict[str, str]  # names in lower case
    body: bytes
    args: dict[str, str]  # from the path: a policy's name and version
    id: str | None = None


@dataclass(slots=True)
class Reply:
    body: bytes
    status: int = 200
    content_type: str = "application/json"
    headers: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Route:
    name: str  # its label in metrics and logs
    method: str
    rules: tuple[str, ...]
    handler: Callable[["Service", Request], Reply]
    quick: bool = False  # it never blocks, so an event loop may call it
    public: bool = False  # it needs no key


def json_reply(value: Any) -> Reply:
    return Reply(orjson.dumps(value, None, orjson.OPT_SERIALIZE_NUMPY))


def error_reply(error: RequestError) -> Reply:
    text = str(error).encode(errors="replace").decode()
    reply = Reply(orjson.dumps({"error": text, "code": error.code}), STATUSES[error.code])
    if error.code == "unauthorized":
        reply.headers = (("www-authenticate", "Bearer"),)
    return reply


def too_large(limit: int) -> RequestError:
    return RequestError(f"the body is over the limit of {limit:,} bytes", "too_large")


def read_json(body: bytes) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        pass
    try:
        return orjson.loads(text := decode(body))
    except UnicodeError:
        problem = "is not UTF-8 text"
    except orjson.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}, at {text[error.pos :][:16]!r}"
        problem = f"is not JSON ({error.msg}: {place})" if text.strip() else "is empty"
    raise RequestError(f"the body {problem}", "bad_json")
