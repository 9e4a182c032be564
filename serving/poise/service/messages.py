"""Requests and replies, as handlers see them."""

from dataclasses import dataclass
from typing import Any

import orjson

from poise.errors import RequestError
from poise.files import decode
from poise.policy.spaces import shown
from poise.service.log.receipt import Receipt

TENSOR_HEADER = "inference-header-content-length"
MADE_UP_HEADER = "poise-made-up"
LONGEST_ID = 200

STATUSES = {
    **dict.fromkeys(("bad_request", "bad_json", "bad_state", "bad_mask", "bad_memory"), 400),
    **dict.fromkeys(("bad_action", "bad_reward"), 400),
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "timeout": 408,
    "no_log": 409,
    "too_large": 413,
    "unsupported_encoding": 415,
    "headers_too_large": 431,
    "internal": 500,
    "overloaded": 503,
    "unstored": 503,
}
_ADVICE = {
    "unauthorized": (("www-authenticate", "Bearer"),),
    "overloaded": (("retry-after", "1"),),
    "unstored": (("retry-after", "1"),),
}

Body = bytes | bytearray
Fields = dict[str, str]  # a request's headers, with their names in lower case
Headers = tuple[tuple[str, str], ...]  # a reply's


@dataclass(slots=True)
class Request:
    method: str
    headers: Fields
    body: Body
    args: dict[str, str]  # from the path: a policy's name and version
    is_message: bool = False  # on the stream, whose replies have no headers
    id: str | None = None

    @property
    def is_made_up(self) -> bool:
        mark = self.headers.get(MADE_UP_HEADER)
        return mark is not None and mark.lower() == "true"


@dataclass(slots=True)
class Reply:
    body: bytes
    status: int = 200
    content_type: str = "application/json"
    headers: Headers = ()
    receipt: Receipt | None = None  # to wait for, before it is sent


def json_reply(value: Any) -> Reply:
    return Reply(orjson.dumps(value, None, orjson.OPT_SERIALIZE_NUMPY))


def error_reply(error: RequestError) -> Reply:
    text = str(error).encode(errors="replace").decode()
    body = orjson.dumps({"error": text, "code": error.code})
    return Reply(body, STATUSES[error.code], headers=_ADVICE.get(error.code, ()))


def is_usable_id(given: str) -> bool:
    return 0 < len(given) <= LONGEST_ID and given.isascii() and given.isprintable()


def read_id(value: Any, where: str) -> str | None:
    """Of an episode, a group, a decision or an outcome. 7, 7.0 and "7" are the same."""
    if value is None or (type(value) is str and 0 < len(value) <= LONGEST_ID):
        return value
    if type(value) is int or (type(value) is float and value % 1 == 0 and abs(value) < 2**53):
        return str(int(value))
    wanted = f"a whole number, or a text of 1 to {LONGEST_ID} characters"
    raise RequestError(f"{where} must be {wanted}; got {shown(value)}")


def tokens(field: str) -> set[str]:
    """The members of a header that is a list, whose case does not matter."""
    return set(field.lower().replace(",", " ").split())


def parse_json(body: Body) -> Any:
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        pass
    try:
        text = decode(bytes(body))
        return orjson.loads(text)
    except UnicodeError:
        problem = "is not UTF-8 text"
    except orjson.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}, at {text[error.pos :][:16]!r}"
        problem = f"is not JSON ({error.msg}: {place})" if text.strip() else "is empty"
    raise RequestError(f"the body {problem}", "bad_json")
