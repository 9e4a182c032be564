"""Ask a running service for actions, over one connection that stays open."""

import os
import secrets
import threading
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import orjson
from httptools import HttpParserError, HttpParserUpgrade

from poise.arrays import is_numeric, plain
from poise.client.connections import DEFAULT_URL, Http, Stream, parse_url
from poise.errors import RequestError, ServiceError, UsageError

if TYPE_CHECKING:
    from poise.policy.action_form import ActionForm

_KEY_ADVICE = (
    "the API key is missing or wrong; give it as api_key, or to a command as POISE_API_KEY"
)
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
        self._address = parse_url(url)
        self.url = self._address.geturl()
        self._timeout = timeout
        self._headers = {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {}
        if not "".join(self._headers.values()).isprintable():
            raise UsageError("the API key must be one line of text")
        if made_up:
            self._headers["Poise-Made-Up"] = "true"
        self._act_path = f"{self._address.path}/act"
        self._acting = Stream if self._address.scheme.startswith("ws") else Http
        self._open: dict[tuple[type, int], Http] = {}
        self._turn = threading.Lock()
        self._forms: dict[str | None, ActionForm] = {}  # of the latest versions
        self._described: dict[str, Any] = {}
        self._unsure: dict[int, str] = {}  # the ids of calls that failed, by their outcomes' hash

    def act(self, state: Any, action_mask: Any = None, **more: Any) -> Any:
        """What `env.step` takes. A policy with memory acts through `episode()`."""
        return self._action_in(self.ask(state, action_mask, **more))

    def episode(self, id: str | int | None = None, group: str | int | None = None) -> "Episode":
        """Something that can `act`, `ask` and `reward`, and carries one episode's id and memory.

        The episodes of one `group`, such as a customer, stay on one side of a trial.
        """
        self._described = self._described or self.describe()
        carried: dict[str, Any] = {"memory": None} if self._described.get("history") else {}
        if "trial" in self._described:  # or the service is too old to take an id
            carried["episode"] = secrets.token_hex(8) if id is None else id
        if group is not None:
            carried["group"] = group
        return Episode(self, carried)

    def ask(self, state: Any, action_mask: Any = None, **more: Any) -> dict[str, Any]:
        """The service's whole reply, as its JSON. `more` are further keys, such as `group`."""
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
            self._exchange(Http, f"{self._address.path}/reward", body, proof="stored")
        except BaseException:  # they may have been stored all the same
            if len(self._unsure) >= _MOST_UNSURE:
                self._unsure.clear()
            self._unsure[content] = call
            raise

    def describe(self) -> dict[str, Any]:
        """The policy's metadata and version."""
        path = self._address.path
        return self._exchange(Http, path if "/policies/" in path else f"{path}/policy", None)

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
        self, kind: type[Http], path: str, body: bytes | None, proof: str = "version"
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

    def _send(self, kind: type[Http], path: str, body: bytes | None) -> tuple[int, bytes]:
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
