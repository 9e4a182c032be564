"""A reply as HTTP/1.1."""

import time
from collections.abc import Iterable
from email.utils import formatdate
from functools import lru_cache
from http import HTTPStatus

from poise.service.messages import Reply


def http_reply(reply: Reply, method: str, is_last: bool) -> bytes:
    head = _start(reply.status, reply.content_type, int(time.time()))
    if reply.headers:
        head += header_lines(reply.headers)
    if is_last:
        head += b"connection: close\r\n"
    if reply.status == 204:
        return head + b"\r\n"
    body = b"" if method == "HEAD" else reply.body
    return b"%bcontent-length: %d\r\n\r\n%b" % (head, len(reply.body), body)


def header_lines(headers: Iterable[tuple[str, str]]) -> bytes:
    lines = ""
    for name, value in headers:
        lines += f"{name}: {value}\r\n"
    return lines.encode("latin-1")


@lru_cache(16)
def _start(status: int, content_type: str, second: int) -> bytes:
    fields = (("date", formatdate(second, usegmt=True)), ("content-type", content_type))
    return f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n".encode() + header_lines(fields)
