"""What a policy file says about itself, and the seal that shows it to be whole."""

import hashlib
from dataclasses import asdict, dataclass, field
from typing import Any

import orjson

from poise.errors import PolicyError

FORMAT = 1
PRODUCER = "poise"
METADATA_KEY = "poise"

# Protocol buffers concatenate, so these bytes append one more `metadata_props` entry to a model.
_SEAL_START = b"\x72\x4c\x0a\x08checksum\x12\x40"
_SEAL_LENGTH = len(_SEAL_START) + 64
_PRODUCER_FIELD = b"\x12\x05" + PRODUCER.encode()


@dataclass(frozen=True)
class Metadata:
    """Another tool's ONNX file has only a state space and, if it gives Q-values, actions."""

    state_space: dict[str, Any]
    action_space: dict[str, int] | None  # n and start
    features: list[str]  # a name for each input column, in order
    actions: list[str]  # a name for each output column
    format: int | None = None
    env: dict[str, Any] | None = None  # id, args and wrappers
    masked: bool = False
    seen: dict[str, list[float]] | None = None  # each feature's low, high, mean and deviation
    settings: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None
    evaluation: dict[str, Any] | None = None

    def clash(self, other: "Metadata") -> str | None:
        """Why the same numbers would mean something else to the other policy, if they would."""
        for name in ("features", "actions"):
            ours, theirs = getattr(self, name), getattr(other, name)
            if ours != theirs and sorted(ours) == sorted(theirs):
                return f"its {name} are in another order"
        if self.env and other.env:
            ours, theirs = (
                [wrapper for wrapper in env["wrappers"] if wrapper["name"] != "TimeLimit"]
                for env in (self.env, other.env)
            )
            if ours != theirs:
                return "it was trained behind other wrappers"
        return None

    def to_json(self) -> str:
        return orjson.dumps(asdict(self)).decode()

    @classmethod
    def from_json(cls, text: str) -> "Metadata":
        return cls.from_fields(orjson.loads(text))

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Metadata":
        """As in a file, or in the service's description of its policy."""
        if (fields["format"] or 0) > FORMAT:
            raise PolicyError(
                f"it has format {fields['format']}, and this Poise reads up to {FORMAT}; "
                "upgrade Poise"
            )
        return cls(**{name: fields[name] for name in cls.__dataclass_fields__})


def seal(model: bytes) -> bytes:
    return model + _SEAL_START + hashlib.sha256(model).hexdigest().encode()


def is_ours(content: bytes) -> bool:
    """Either end will do: a file that is half overwritten may have only one of them."""
    return content[2:].startswith(_PRODUCER_FIELD) or content[-_SEAL_LENGTH:-64] == _SEAL_START


def check_seal(content: bytes) -> None:
    if seal(content[:-_SEAL_LENGTH]) != content:
        raise PolicyError(
            "its checksum does not match: it was cut short or changed after export; "
            "copy or export it again"
        )
