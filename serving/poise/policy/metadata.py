"""What a policy file says about itself."""

import re
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import orjson

from poise.errors import PolicyError
from poise.policy.seals import PRODUCER, seal

__all__ = ["FORMAT", "METADATA_KEY", "PRODUCER", "Metadata", "seal"]  # all that a writer needs

FORMAT = 2
METADATA_KEY = "poise"

# The short words count only alone: "passengers" and "reward_shaping" are no secrets.
_SECRET = re.compile(
    r"pass(w|code|phrase)|secret|token|credential|authoriz|authent|pincode"
    r"|(?<![a-z])(pass|pwd|pin|o?auth|(api|access|private)?key)s?(?![a-z])"
)


@dataclass(frozen=True)
class Metadata:
    """Another tool's ONNX file has only a state space and, if it gives Q-values, actions."""

    state_space: dict[str, Any]
    action_space: dict[str, Any] | None  # n and start for a Discrete; else as a state space is
    features: list[str]  # a name for each input column, in order
    actions: list[str]  # a name for each output column
    format: int | None = None
    env: dict[str, Any] | None = None  # id, args and wrappers
    masked: bool = False
    seen: dict[str, list[float]] | None = None  # each feature's low, high, mean and deviation
    settings: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None
    evaluation: dict[str, Any] | None = None
    data: dict[str, Any] | None = None  # in place of `evaluation`, if it was trained on a table
    history: int = 0  # earlier steps that it sees

    def public(self) -> "Metadata":
        """With null for each argument that could be a password or a path: it is withheld."""
        return replace(
            self,
            env=self.env and _without_secrets(self.env, "args"),
            settings=_without_secrets(self.settings, "env_args"),
        )

    def clash(self, other: "Metadata") -> str | None:
        """Why the same numbers would mean something else to the other policy, if they would."""
        for name in ("features", "actions"):
            ours, theirs = getattr(self, name), getattr(other, name)
            if ours != theirs and sorted(ours) == sorted(theirs):
                return f"its {name} are in another order"
        if self.env and other.env and self._wrappers() != other._wrappers():
            return "it was trained behind other wrappers"
        return None

    def _wrappers(self) -> list[dict[str, Any]]:
        """Those that may change what a state means, as any file may show them."""
        wrappers = (self.public().env or {}).get("wrappers", [])
        return [wrapper for wrapper in wrappers if wrapper["name"] != "TimeLimit"]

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
        return cls(**{name: fields[name] for name in cls.__dataclass_fields__.keys() & fields})


def _without_secrets(recipe: dict[str, Any], arguments: str) -> dict[str, Any]:
    public = dict(recipe)
    if arguments in recipe:
        public[arguments] = _withhold(recipe[arguments])
    if "wrappers" in recipe:
        public["wrappers"] = [
            _withhold(each) | {"name": each["name"]} for each in recipe["wrappers"]
        ]
    return public


def _withhold(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: None if _is_secret(key) else _withhold(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_withhold(item) for item in value]
    return value if isinstance(value, int | float) else None


def _is_secret(key: Any) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(key)).lower()
    return _SECRET.search(words) is not None
