"""What a state space does not say, and its states do: which texts occur, and which numbers lack."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from poise.arrays import plain
from poise.errors import EnvError, UsageError, did_you_mean
from poise.policy.spaces import Json
from poise.policy.spaces.leaf import label_of
from poise_training.agent.inputs import image_layout
from poise_training.settings import Settings

_MOST_CATEGORIES = 1000
_MOST_NEW_TEXTS = 0.1  # the share of states whose text was seen only once; beyond it, text is free


class Part(NamedTuple):
    label: str
    description: Json  # within the whole space's, so that a change to it changes that
    read: Callable[[Any], Any]  # from a state


def parts(space: Json, path: str = "", read: Callable[[Any], Any] = lambda x: x) -> Iterator[Part]:
    if "spaces" not in space:
        yield Part(label_of(path), space, read)
        return
    is_named = space["type"] == "Dict"
    for key, member in space["spaces"].items() if is_named else enumerate(space["spaces"]):
        step = f".{key}" if is_named else f"[{key}]"
        yield from parts(member, path + step, lambda state, key=key: read(state)[key])  # type: ignore[misc]


class Survey:
    """Notes what random play shows, then completes the space's description."""

    def __init__(self, space: Json, settings: Settings) -> None:
        self._parts = list(parts(space))
        self._settings = settings
        self._texts: dict[str, Counter[str | None]] = {
            part.label: Counter() for part in self._parts if part.description["type"] == "Unused"
        }
        self._gappy = set(settings.may_be_missing)
        boxes = [part.label for part in self._parts if part.description["type"] == "Box"]
        _check_known("may_be_missing", settings.may_be_missing, boxes)
        _check_known("categories", [*settings.categories], [*self._texts])

    @property
    def is_counting_texts(self) -> bool:
        return bool(self._texts.keys() - self._settings.categories.keys())

    def note(self, state: Any) -> None:
        """No state at all, or one of the wrong shape, is left for the encoder to explain."""
        if state is None:
            return
        for label, description, read in self._parts:
            try:
                value = read(state)
                if label in self._texts and isinstance(value, str | None):
                    self._texts[label][value] += 1
                elif label in self._texts:
                    del self._texts[label]
                elif description["type"] == "Box" and _has_gap(value, description):
                    self._gappy.add(label)
            except (LookupError, TypeError, ValueError):
                continue

    def complete(self) -> list[str]:
        """Gives a line for each thing that the user would not expect."""
        notes = []
        for label, description, _ in self._parts:
            if description["type"] == "Unused":
                notes.append(self._settle_text(label, description))
            elif label in self._gappy:
                description["missing"] = True
                notes.append(f"{label} may be missing (NaN or None; null in a request).")
            elif label != label_of("") and _is_picture(description):
                description["picture"] = True
        if all(part.description["type"] == "Unused" for part in self._parts):
            raise EnvError(f"nothing of its state can be used: {' '.join(notes)}")
        return notes

    def adopt(self, earlier: Json) -> list[str]:
        """Read states as the weights of an earlier run do."""
        known = {part.label: part.description for part in parts(earlier)}
        for label, description, _ in self._parts:
            before = known.get(label, {})
            if description["type"] == "Unused" and before.get("type") == "Text":
                description.clear()
                description |= before
            description |= {key: True for key in ("missing", "picture") if key in before}
        return []

    def _settle_text(self, label: str, description: Json) -> str:
        counts = self._texts.get(label)
        if label in self._settings.categories:
            categories: list[Any] = [*self._settings.categories[label]]
        elif counts is None:
            return f"{label} is left out: Poise cannot use a {description['was']} space."
        elif len(counts) == 1:
            return f"{label} is left out: its text was always the same."
        elif _is_free(counts):
            return f"{label} is left out: it is free text. If it has a known set, see `categories`."
        else:
            categories = sorted(counts, key=lambda text: (text is None, text))
        description.clear()
        description |= {"type": "Text", "categories": categories}
        return f"{label} is learnt as {len(categories):,} categories of text."


def _is_free(counts: Counter[str | None]) -> bool:
    """Good and Turing's estimate of how often the next text would be a new one."""
    seen_once = sum(count == 1 for count in counts.values())
    return len(counts) > _MOST_CATEGORIES or seen_once > _MOST_NEW_TEXTS * counts.total()


def _has_gap(value: Any, box: Json) -> bool:
    if _is_picture(box) or (value is None and box["shape"] not in ([], [1])):
        return False
    return bool(np.isnan(np.array(plain(value), float)).any())


def _is_picture(part: Json) -> bool:
    return part["type"] == "Box" and image_layout(part) is not None


def _check_known(setting: str, names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError(
                f"{setting} names {name!r}{did_you_mean(name, known)}; "
                f"the parts of the state that it can name are: {', '.join(known) or 'none'}"
            )
