"""JSON Schemas of a policy's states and actions, and the pieces that all schemas are made of."""

from collections.abc import Callable

import numpy as np

from poise.policy.spaces import Category, Group, Json, Leaf, Space, Unused

TEXT = {"type": "string"}
NUMBER = {"type": "number"}
INTEGER = {"type": "integer"}
NULL = {"type": "null"}
FLAG = {"enum": [True, False, 0, 1]}


def accepted(space: Space) -> Json:
    """Every way in which a request may write one of the space."""
    usual = as_declared(space)
    if space.by_name is None:
        return usual
    singles = [_single(leaf) for leaf in space.leaves for _ in range(leaf.size)]
    return {"anyOf": [usual, object_of(dict(zip(space.by_name.needed, singles, strict=True)))]}


def as_declared(space: Space) -> Json:
    return _nested(space.root, _accepted_leaf)


def answered(space: Space) -> Json:
    """The one way in which a reply writes it."""
    return _nested(space.root, _answered_leaf)


def object_of(required: Json, optional: Json | None = None, closed: bool = True) -> Json:
    keys = {"properties": required | (optional or {}), "required": [*required]}
    return {"type": "object", **keys, "additionalProperties": not closed}


def array_of(items: Json, length: int | None = None) -> Json:
    bounds = {} if length is None else {"minItems": length, "maxItems": length}
    return {"type": "array", "items": items, **bounds}


def or_null(schema: Json) -> Json:
    return {"anyOf": [schema, NULL]}


def _nested(part: Leaf | Group, of_leaf: Callable[[Leaf], Json]) -> Json:
    if isinstance(part, Unused):
        return {"description": "The policy does not use this."}
    if isinstance(part, Leaf):
        return of_leaf(part)
    members = {key: _nested(member, of_leaf) for key, member in part.members.items()}
    if part.named:
        return object_of({key: members[key] for key in part.needed}, members)
    return array_of({}, len(members)) | {"prefixItems": [*members.values()]}


def _accepted_leaf(leaf: Leaf) -> Json:
    single = _single(leaf)
    whole = _shaped(single, leaf.shape)
    return {"anyOf": [whole, single]} if leaf.shape == (1,) else whole


def _answered_leaf(leaf: Leaf) -> Json:
    is_boolean = leaf.description["dtype"] == "bool"
    single = {"type": "boolean"} if is_boolean else _between(leaf, leaf.low, leaf.high)
    return _shaped(single, leaf.shape)


def _single(leaf: Leaf) -> Json:
    if isinstance(leaf, Category):
        return {"type": ["string", "null"], "examples": leaf.categories}
    number = FLAG if leaf.boolean else _between(leaf, *leaf.limits)
    return or_null(number) if leaf.may_be_missing else number


def _between(leaf: Leaf, least: object, most: object) -> Json:
    ends = {"minimum": np.asarray(least).min().item(), "maximum": np.asarray(most).max().item()}
    finite = {name: end for name, end in ends.items() if np.isfinite(end)}
    return (INTEGER if leaf.whole else NUMBER) | finite


def _shaped(schema: Json, shape: tuple[int, ...]) -> Json:
    for length in reversed(shape):
        schema = array_of(schema, length)
    return schema
