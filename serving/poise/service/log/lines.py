"""A line of the decision log, as far as it says whose it is."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import orjson

from poise.policy.spaces import Json
from poise.service.log.decision_log import episode_tag
from poise.service.log.editing import LogFile

_KEYS = "time policy decision forgotten pending episode group".split()
_TEXT = rb'"(?:[^"\\\n]|\\.)*'  # without its closing quote, which a torn line may lack
_FIELD = re.compile(rb'"(%b)": ?(%b)' % ("|".join(_KEYS).encode(), _TEXT))
_TAGGED = re.compile(r"([^-]+-\d+)-([0-9a-f]{8})")


@dataclass(slots=True, eq=False)
class Line:
    file: LogFile
    offset: int
    length: int  # without its line break
    time: str | None
    policy: str | None
    decision: str | None  # WRITER-NUMBER: its own, or the one that an outcome is for
    tag: str | None  # of its episode, which a line may have without the episode's id
    episode: str | None
    group: str | None
    pending: str | None  # on a tombstone whose outcomes may not be erased yet
    is_tombstone: bool
    is_outcome: bool
    is_done: bool
    torn: bytes  # its text, if a kill tore it

    @classmethod
    def of(cls, file: LogFile, offset: int, text: bytes, fields: Json) -> "Line":
        is_tombstone = "forgotten" in fields
        decision, tag = split_id(fields.get("forgotten") or fields.get("decision", ""))
        episode = fields.get("episode")
        return cls(
            file,
            offset,
            len(text.rstrip(b"\r\n")),
            fields.get("time"),
            fields.get("policy"),
            decision or None,
            episode_tag(episode) if episode else tag,
            episode,
            fields.get("group"),
            fields.get("pending") if is_tombstone else None,
            is_tombstone,
            is_outcome="reward" in fields,
            is_done=bool(fields.get("done")),
            torn=b"" if is_tombstone else fields.get("torn", b""),
        )

    @property
    def is_decision(self) -> bool:
        """Or the tombstone of one."""
        return bool(self.decision) and not (self.is_outcome or self.torn)

    def tombstone(self, **more: Any) -> bytes:
        fields = {"time": self.time, "policy": self.policy, "forgotten": self.decision}
        return orjson.dumps(fields | {key: value for key, value in more.items() if value})


def parse(text: bytes) -> Json:
    """Of a line that a kill tore, the ids that can be made out, and itself as `torn`."""
    try:
        if type(fields := orjson.loads(text)) is dict:
            return fields
    except orjson.JSONDecodeError:
        if text.isspace():
            return {}
    salvaged: Json = {"torn": text}
    for key, value in _FIELD.findall(text):
        with suppress(orjson.JSONDecodeError):
            salvaged.setdefault(key.decode(), orjson.loads(value + b'"'))
    return salvaged


def split_id(decision: str) -> tuple[str, str | None]:
    """WRITER-NUMBER, and the tag of its episode if it has one."""
    match = _TAGGED.fullmatch(decision)
    return (match[1], match[2]) if match else (decision, None)
