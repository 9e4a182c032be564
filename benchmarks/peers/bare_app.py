"""The least that could answer: an ASGI handler with no routes, checks, limits or metrics."""

import network
import orjson

HEADERS = [(b"content-type", b"application/json")]


async def app(scope, receive, send):
    body, message = b"", {"more_body": True}
    while message.get("more_body"):
        message = await receive()
        body += message["body"]
    reply = orjson.dumps(network.answer(**orjson.loads(body)))
    length = (b"content-length", b"%d" % len(reply))
    await send({"type": "http.response.start", "status": 200, "headers": [*HEADERS, length]})
    await send({"type": "http.response.body", "body": reply})
