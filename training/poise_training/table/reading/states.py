"""The state's space, and each row's state in it."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from poise.errors import did_you_mean
from poise.policy.spaces import Array, Category, Group, Json, Leaf, Space, build_space
from poise_training.table.reading.column import Column
from poise_training.table.reading.kinds import FEWEST_ROWS, MOST_CATEGORIES, kind_of, unused
from poise_training.table.reading.roles import likely_role
from poise_training.table.reading.rows import Rows
from poise_training.table.reading.source import Name, TableError, counted, label, printable


class Feed(NamedTuple):
    """A column, and the part of the encoded state that it fills."""

    column: Column
    part: slice
    leaf: Leaf | None  # None, where one list fills several


class States(NamedTuple):
    space: Space
    feeds: list[Feed]
    lines: list[str]


def state_columns(rows: Rows) -> dict[Name, Column]:
    return {key: Column(rows, key) for key in sorted(k for k in rows.sql if isinstance(k, tuple))}


def is_ignored(rows: Rows, name: Name) -> bool:
    return label(name) in rows.roles.ignore or label(name[:1]) in rows.roles.ignore


def describe(rows: Rows) -> States:
    columns = state_columns(rows)
    kinds = {
        name: unused("as asked") if is_ignored(rows, name) else kind_of(column)
        for name, column in columns.items()
    }
    lines = [_line(rows, name, kind.words) for name, kind in kinds.items()]
    used = [columns[name] for name, kind in kinds.items() if kind.description["type"] != "Unused"]
    if not used:
        why = "; ".join(lines) or "every column has a role"
        raise TableError(f"{rows.name} has no column to learn from as the state ({why})")
    _check_in_every_source(used)
    space = build_space(_nested(rows, {name: kind.description for name, kind in kinds.items()}))
    pairs = zip(used, space.leaves, strict=True)
    return States(space, [Feed(column, space.columns(leaf), leaf) for column, leaf in pairs], lines)


def match(rows: Rows, space: Space, features: Sequence[str] | None) -> States:
    """Find the columns that a policy's state needs."""
    everything = state_columns(rows)
    columns = {c.label: c for name, c in everything.items() if not is_ignored(rows, name)}
    whole = columns.get("state")
    is_object = isinstance(space.root, Group) and space.root.named
    if whole and not is_object and whole.width == space.size:
        only = space.leaves[0] if len(space.leaves) == 1 else None
        feeds = [Feed(whole, slice(0, space.size), only)]
    else:
        with_roles = {rows.labels[k]: Column(rows, k) for k in rows.sql if isinstance(k, str)}
        with_roles.pop(rows.labels["action"])
        with_roles.pop(rows.labels["reward"])
        found = with_roles | columns
        feeds = [f for leaf in space.leaves for f in _feeds(rows, found, space, leaf, features)]
    _check_in_every_source([feed.column for feed in feeds])
    words = {feed.column.key: _words(feed) for feed in feeds}
    left_out = "left out: the policy does not take it"
    lines = [_line(rows, name, words.get(name, left_out)) for name in everything]
    return States(space, feeds, lines)


def with_new_texts(rows: Rows, space: Space, features: Sequence[str] | None) -> Space:
    """The commonest come first, should there be too many to keep."""
    own = build_space(copy.deepcopy(space.description))
    for column, _, leaf in match(rows, own, features).feeds:
        if isinstance(leaf, Category):
            counts = column.commonest(MOST_CATEGORIES)
            texts = [text for text, count in counts.items() if count >= FEWEST_ROWS]
            kept = dict.fromkeys([*texts, *leaf.categories])
            leaf.description["categories"] = [*kept][:MOST_CATEGORIES]
    return build_space(own.description)


def encode(states: States, order: Array) -> Array:
    space = states.space
    encoded = np.empty((len(order), space.size), space.input_dtype)
    for column, part, leaf in states.feeds:
        width = part.stop - part.start
        if isinstance(leaf, Category):
            values = column.places(leaf.categories)[:, None]
        elif width == 1 and column.first_list is None:
            values = column.numbers(np.float32)[:, None]
        else:
            values = column.lists(width)
        _check(space, column, part, values)
        for i in range(width):  # a copy of one column at a time
            encoded[:, part.start + i] = values[order, i]
    return encoded.reshape(-1, *space.input_shape)


def _line(rows: Rows, name: Name, words: str) -> str:
    text = printable(label(name))
    role = likely_role(text)
    if role and role not in rows.sql and not is_ignored(rows, name):
        words += f" (or did you mean --column {role}={text}?)"
    return f"{text}: {words}"


def _words(feed: Feed) -> str:
    if isinstance(feed.leaf, Category):
        categories = feed.leaf.categories
        if unknown := int((feed.column.places(categories) == len(categories)).sum()):
            return f"part of the state; new to the policy in {counted(unknown, 'row')}"
    return "part of the state"


def _nested(rows: Rows, parts: dict[Name, Json]) -> Json:
    if () in parts:
        if len(parts) > 1:
            raise TableError(f"{rows.name}: some states are objects and some are not; use one form")
        return parts[()]
    members = {
        key: _nested(rows, {name[1:]: part for name, part in parts.items() if name[0] == key})
        for key in dict.fromkeys(name[0] for name in parts)
    }
    if all(member["type"] == "Unused" for member in members.values()):
        return {"type": "Unused"}
    return {"type": "Dict", "order": [*members], "spaces": members}


def _feeds(
    rows: Rows, columns: dict[str, Column], space: Space, leaf: Leaf, features: Sequence[str] | None
) -> list[Feed]:
    """A leaf is one column, or a column for each of its numbers."""
    part = space.columns(leaf)
    if leaf.path and leaf.label in columns:
        return [Feed(columns[leaf.label], part, leaf)]
    if leaf.is_picture:
        raise TableError(f"{rows.name} has no column {leaf.label!r}, which the policy needs")
    places = np.arange(space.size)[space.featured].tolist()
    own = dict(zip(places, space.feature_names(), strict=True))
    given = dict(zip(places, features or own.values(), strict=True))
    feeds = []
    for place in range(part.start, part.stop):
        column = columns.get(given[place]) or columns.get(own[place])
        if column is None:
            raise TableError(
                f"{rows.name} has no column {given[place]!r}, which the policy needs"
                + did_you_mean(given[place], columns)
            )
        feeds.append(Feed(column, slice(place, place + 1), leaf))
    return feeds


def _check_in_every_source(columns: list[Column]) -> None:
    for column in columns:
        rows = column.rows
        row = rows.first(rows.among([column.key not in keys for keys in rows.keys]))
        if row is not None:
            raise column.error(row, "as this file lacks the column; add it, or --ignore it")


def _check(space: Space, column: Column, part: slice, values: Array) -> None:
    """By the rules of `/act`, so that nothing is learnt from a state that it would refuse."""
    for leaf in space.leaves:
        own = space.columns(leaf)
        for place in range(max(own.start, part.start), min(own.stop, part.stop)):
            numbers = values[:, place - part.start]
            least, most = (np.broadcast_to(x, leaf.size)[place - own.start] for x in leaf.limits)
            if not leaf.may_be_missing:
                column.refuse(np.isnan(numbers), "but the policy takes no gap there")
            wrong = (numbers < least) | (numbers > most)
            column.refuse(wrong, f"but the policy takes {least:.6g} to {most:.6g}")
            if leaf.whole:
                column.refuse(numbers % 1 > 0, "but the policy takes whole numbers")
