"""Ask a running service for actions, over one connection that stays open."""

import os
import re
import secrets
import socket
import threading
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import SplitResult, quote, urlsplit

import orjson
from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from poise.arrays import is_numeric, plain
from poise.errors import RequestError, ServiceError, UsageError

if TYPE_CHECKING:
    from poise.policy.action_form import ActionForm

DEFAULT_URL = "http://127.0.0.1:8000"
_KEY_ADVICE = (
    "the API key is missing or wrong; give it as api_key, or to a command as POISE_API_KEY"
)
_PORTS = {"http": 80, "https": 443, "ws": 80, "wss": 443}
_MOST_UNSURE = 100_000


class Client:
    """`url` is the service's, or that of one of its policies. With `ws://`, it uses the stream."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        api_key: str | None = None,
        timeout: float = 10,
        *,
        made_up: bool = False,
    ) -> None:
        """With `made_up`, the service keeps these states apart from real traffic."""
        self._address = _parse(url)
        self.url = self._address.geturl()
        self._timeout = timeout
        self._headers = {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {}
        if not "".join(self._headers.values()).isprintable():
            raise UsageError("the API key must be one line of text")
        if made_up:
            self._headers["Poise-Made-Up"] = "true"
        self._act_path = f"{self._address.path}/act"
        self._acting = _Stream if self._address.scheme.startswith("ws") else _Http
        self._open: dict[tuple[type, int], _Http] = {}
        self._turn = threading.Lock()
        self._forms: dict[str | None, ActionForm] = {}  # of the latest versions
        self._described: dict[str, Any] = {}
        self._unsure: dict[int, str] = {}  # the ids of calls that failed, by their outcomes' hash

    def act(self, state: Any, action_mask: Any = None, **more: Any) -> Any:
        """What `env.step` takes. A policy with memory acts through `episode()`."""
        return self._action_in(self.ask(state, action_mask, **more))

    def episode(self, id: str | int | None = None) -> "Episode":
        """Something that can `act`, `ask` and `reward`, and carries one episode's id and memory."""
        self._described = self._described or self.describe()
        carried: dict[str, Any] = {"memory": None} if self._described.get("history") else {}
        if "trial" in self._described:  # or the service is too old to take an id
            carried["episode"] = secrets.token_hex(8) if id is None else id
        return Episode(self, carried)

    def ask(self, state: Any, action_mask: Any = None, **more: Any) -> dict[str, Any]:
        """The service's whole reply, as its JSON. `more` are further keys, such as `memory`."""
        message = {"state": state, **more}
        if action_mask is not None:
            message["action_mask"] = action_mask
        return self._exchange(self._acting, self._act_path, _encode(message, "bad_state"))

    def reward(self, reward: float, **about: Any) -> None:
        """Store an outcome. Give its `decision` or `episode`, and perhaps `done` and `id`."""
        self.rewards([{"reward": reward, **about}])

    def rewards(self, outcomes: Iterable[Mapping[str, Any]]) -> None:
        """Store many at once. Each call counts, but for one that repeats a call that failed."""
        named = [dict(each) for each in outcomes]
        content = hash(_encode(named, "bad_reward"))
        call = self._unsure.pop(content, None) or secrets.token_hex(8)
        for place, outcome in enumerate(named):
            if outcome.get("id") is None:
                outcome["id"] = f"{call}-{place}"
        body = _encode(named, "bad_reward")
        try:
            self._exchange(_Http, f"{self._address.path}/reward", body, proof="stored")
        except BaseException:  # they may have been stored all the same
            if len(self._unsure) >= _MOST_UNSURE:
                self._unsure.clear()
            self._unsure[content] = call
            raise

    def describe(self) -> dict[str, Any]:
        """The policy's metadata and version."""
        path = self._address.path
        return self._exchange(_Http, path if "/policies/" in path else f"{path}/policy", None)

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _action_in(self, reply: dict[str, Any]) -> Any:
        """JSON has no arrays or tuples, so the policy's description says where they belong."""
        if type(reply["action"]) is int:
            return reply["action"]
        if (form := self._forms.get(reply["version"])) is None:
            from poise.policy.action_form import ActionForm  # NumPy is slow to import

            form = ActionForm(self.describe()["action_space"])
            self._forms = dict([*self._forms.items()][-1:]) | {reply["version"]: form}
        return form.from_json(reply["action"])

    def _exchange(
        self, kind: type["_Http"], path: str, body: bytes | None, proof: str = "version"
    ) -> dict[str, Any]:
        """`proof` is a key that only Poise's reply would have."""
        try:
            with self._turn:
                status, answer = self._send(kind, path, body)
        except ConnectionRefusedError:
            raise ServiceError(
                f"nothing listens at {self.url}; start it with `poise serve`"
            ) from None
        except TimeoutError:
            raise ServiceError(f"{self.url} did not answer within {self._timeout:g} s") from None
        except (OSError, HttpParserError, HttpParserUpgrade) as error:
            raise ServiceError(f"cannot talk to {self.url}: {error}") from None
        try:
            reply: dict[str, Any] = orjson.loads(answer)
            if status == 401 and reply["code"]:
                raise RequestError(_KEY_ADVICE, reply["code"])
            if "error" in reply:
                raise RequestError(reply["error"], reply["code"])
            reply[proof]
        except (ValueError, KeyError, TypeError):
            raise ServiceError(f"{self.url} answered {status}, and not as Poise does") from None
        return reply

    def _send(self, kind: type["_Http"], path: str, body: bytes | None) -> tuple[int, bytes]:
        """A connection is kept only after a whole exchange, so no reply meets the wrong request."""
        key = (kind, os.getpid())
        kept = self._open.pop(key, None)
        connection = kept or kind(self._address, self._headers, self._timeout)
        try:
            reply = connection.exchange(path, body)
        except BaseException as error:
            connection.close()
            if kept and isinstance(error, OSError) and not isinstance(error, TimeoutError):
                return self._send(kind, path, body)  # it had been closed; asking twice is harmless
            raise
        if connection.reusable:
            self._open[key] = connection
        else:
            connection.close()
        return reply


class Episode:
    def __init__(self, client: Client, carried: dict[str, Any]) -> None:
        self._client = client
        self._carried = carried
        self.id = carried.get("episode")
        self.memory: list[dict[str, Any]] | None = None
        self.decision: str | None = None  # the latest, while the service logs them

    def act(self, state: Any, action_mask: Any = None, **more: Any) -> Any:
        return self._client._action_in(self.ask(state, action_mask, **more))

    def ask(self, state: Any, action_mask: Any = None, **more: Any) -> dict[str, Any]:
        if "memory" in self._carried:
            self._carried["memory"] = self.memory
        reply = self._client.ask(state, action_mask, **self._carried, **more)
        self.memory = reply.get("memory")
        self.decision = reply.get("decision")
        return reply

    def reward(self, reward: float, done: bool = False, id: str | int | None = None) -> None:
        """Store what came of its latest decision."""
        self._client.reward(reward, decision=self.decision, episode=self.id, done=done, id=id)


class _Http:
    """A socket and a parser in C. `http.client` takes several times as long as the service does."""

    def __init__(self, address: SplitResult, headers: dict[str, str], timeout: float) -> None:
        self.reusable = True
        port = address.port or _PORTS[address.scheme]
        self.socket = socket.create_connection((address.hostname, port), timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if _PORTS[address.scheme] == 443:
            import ssl

            context = ssl.create_default_context()
            self.socket = context.wrap_socket(self.socket, server_hostname=address.hostname)
        fields = headers | {"Host": address.netloc, "Content-Type": "application/json"}
        self._fields = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self._parser = HttpResponseParser(self)

    def exchange(self, path: str, body: bytes | None) -> tuple[int, bytes]:
        method, body = ("GET", b"") if body is None else ("POST", body)
        head = f"{method} {path} HTTP/1.1\r\n{self._fields}Content-Length: {len(body)}\r\n\r\n"
        self._reply = b""
        self._complete = False
        self.socket.sendall(head.encode() + body)
        while not self._complete:
            self._parser.feed_data(self.receive())
        return self._parser.get_status_code(), self._reply

    def receive(self) -> bytes:
        if data := self.socket.recv(65536):
            return data
        raise ConnectionError("it closed the connection")

    def close(self) -> None:
        self.socket.close()

    def on_body(self, body: bytes) -> None:
        self._reply += body

    def on_message_complete(self) -> None:
        self._complete = True
        self.reusable = self._parser.should_keep_alive()


class _Stream(_Http):
    def __init__(self, address: SplitResult, headers: dict[str, str], timeout: float) -> None:
        from websockets.client import ClientProtocol
        from websockets.uri import parse_uri

        super().__init__(address, headers, timeout)
        self._protocol = ClientProtocol(parse_uri(f"{address.geturl()}/stream"), max_size=None)
        request = self._protocol.connect()
        request.headers.update(headers)
        self._protocol.send_request(request)
        self._events: list[Any] = []
        self._handshake = self._next_event()

    def exchange(self, path: str, body: bytes | None) -> tuple[int, bytes]:
        if self._protocol.handshake_exc:
            self.reusable = False
            return self._handshake.status_code, self._handshake.body
        reply = b""
        self._check_open()
        self._protocol.send_text(body or b"")
        while True:
            frame = self._next_event()
            if frame.opcode.name in ("TEXT", "CONT"):
                reply += frame.data
                if frame.fin:
                    return 200, reply

    def _next_event(self) -> Any:
        while not self._events:
            self._check_open()
            self.socket.sendall(b"".join(self._protocol.data_to_send()))
            self._protocol.receive_data(self.receive())
            self._events += self._protocol.events_received()
        return self._events.pop(0)

    def _check_open(self) -> None:
        if reason := self._protocol.close_rcvd or self._protocol.parser_exc:
            raise ConnectionError(f"it closed the stream: {reason}")


def _encode(message: Any, code: str) -> bytes:
    try:
        return orjson.dumps(message, _listed)
    except TypeError as error:
        raise RequestError(f"send numbers, lists, dicts and arrays: {error}", code) from None


def _listed(value: Any) -> Any:
    """For what JSON has no form for."""
    if is_numeric(value):  # quicker than a list, and a float32 keeps its few digits
        return orjson.Fragment(orjson.dumps(value, plain, orjson.OPT_SERIALIZE_NUMPY))
    if isinstance(value, Mapping):
        return dict(value)
    listed = list(value) if isinstance(value, tuple) else plain(value)
    if listed is value:
        raise TypeError
    return listed


def _parse(url: str) -> SplitResult:
    try:
        address = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        if address.scheme not in _PORTS or not address.hostname or address.port == 0:
            raise ValueError
    except ValueError:
        raise UsageError(f"a service's URL looks like {DEFAULT_URL}, got {url!r}") from None
    if address.username is not None:
        raise UsageError("give the API key apart from the URL")
    path = re.sub(r"(?<!/policies)/(act|stream)$", "", address.path.rstrip("/"))
    return address._replace(path=quote(path, "/%"), query="", fragment="")
