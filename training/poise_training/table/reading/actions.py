"""The action space, and each row's choices and mask in it."""

from typing import Any

import numpy as np

from poise.policy.actions import LEVELS, Actions
from poise.policy.spaces import Array, Json, shown
from poise_training.table.reading.column import Column, misspelt
from poise_training.table.reading.kinds import shape_of
from poise_training.table.reading.source import TableError, listed, literal, printable

_MOST_VALUES = 100  # of a number, before it is taken for an amount
_MOST_NAMED = 1000
_DENSE = 0.75  # the share of a range that whole numbers must fill
_MOST_LISTED = 40


def describe(action: Column, mask: Column | None) -> Actions:
    action.refuse(f"{action.sql} ^@ '{{'", "but must be a number, a text or a list")
    width = mask.width if mask else None
    if action.first_list is not None and action.first_uneven is None:
        actions = Actions(_of_lists(action, width))
    elif action.is_numbers and not (action.is_codes or action.rows.has(_is_none(action))):
        actions = Actions(_of_numbers(action, width))
    else:
        actions = Actions(_of_texts(action))
    if not action.rows.has(f"{action.sql} != (SELECT first({action.sql}) FROM rows)"):
        raise action.error(0, "as in every row; there must be two actions or more to compare")
    return actions


def choices(action: Column, actions: Actions) -> Array:
    values = actions.description.get("values")
    lacking = f"which is none of the policy's actions ({listed(_names(actions))})"
    if values and isinstance(values[0], str):
        places = action.places(values)
        action.refuse(places == len(values), lacking)
        return places[:, None]
    if action.rows.has(f"contains({action.sql}, '{{')") and "spaces" in actions.description:
        action = _as_list(action, actions)
    if actions.branches == 1 and action.first_list is None:
        if not action.is_numbers:
            action.refuse(f"{action.number} IS NULL", lacking)
        numbers = action.numbers()[:, None]
    else:
        numbers = action.lists(actions.branches, float)
    chosen = np.empty(numbers.shape, np.int32)
    are_levels = [block.ordered for block in actions.blocks for _ in range(block.branches)]
    for branch, levels in enumerate([np.array(values)] if values else actions.levels):
        own = numbers[:, branch]
        chosen[:, branch] = np.searchsorted((levels[1:] + levels[:-1]) / 2, own)
        reach = 0.0
        if are_levels[branch]:
            reach = np.diff(levels).max(initial=0) * 0.501 + 1e-6 * np.abs(levels).max()
        action.refuse(~(np.abs(levels[chosen[:, branch]] - own) <= reach), lacking)
    return chosen


def masks(mask: Column, action: Column, actions: Actions, chosen: Array) -> Array:
    """A line of a log that has no mask allowed everything."""
    is_empty = f"{mask.filled} IS NOT TRUE AND NOT {mask.rows.is_logged}"
    mask.refuse(is_empty, "but every row needs a mask if any has one")
    wanted = f"but must be a list of {actions.width} flags, one for each action"
    if mask.width != actions.width:
        raise mask.error(mask.first_list or 0, f"{wanted} ({listed(_names(actions))})")
    flags = mask.matches(r"(?i)([][(),\s]|true|false|[01](\.0*)?\b|[01]\.)+")
    mask.refuse(f"{mask.filled} AND NOT {flags}", wanted)
    letters = rf"regexp_replace({mask.sql}, '(?i)\.0*|rue|alse|[][(),\s]+', '', 'g')"
    is_filled = mask.fetch(f"{mask.filled} IS TRUE", bool)
    allowed = np.ones((len(chosen), actions.width), bool)
    # The gaps are passed over here: within an `if`, DuckDB 2.0.1 gave some rows another's letters.
    for part, texts in mask.rows.chunks(letters):
        places = part.start + np.flatnonzero(is_filled[part])
        spelt = texts[is_filled[part], 0].tolist()
        are_uneven = np.fromiter(map(len, spelt), int) != actions.width
        if are_uneven.any():
            raise mask.error(int(places[are_uneven.argmax()]), wanted)
        codes = np.frombuffer("".join(spelt).encode(), np.uint8)
        allowed[places] = np.isin(codes, list(b"1tT")).reshape(-1, actions.width)
    is_forbidden = ~actions.allows(allowed, chosen).all(axis=1)
    action.refuse(is_forbidden, f"which the row's own {printable(mask.label)} forbids")
    return allowed


def tally(actions: Actions, chosen: Array) -> str:
    """How often each action was tried."""
    pairs = zip(chosen.T, actions.sizes, strict=True)
    counts = np.concatenate([np.bincount(branch, minlength=size) for branch, size in pairs])
    each = [f"{name} ({count:,})" for name, count in zip(_names(actions), counts, strict=True)]
    line = f"actions tried: {listed(each, _MOST_LISTED)}"
    if len(each) > _MOST_LISTED:
        line += f"; each of the {len(each):,} from {counts.min():,} to {counts.max():,} times"
    return line


def _is_none(action: Column) -> str:
    """Among numbers, this word is a gap in any other column. Here it is doing nothing."""
    return f"lower({action.sql}) = 'none'"


def _as_list(action: Column, actions: Actions) -> Column:
    """A log's objects, as lists of their members in the policy's order."""
    paths = ", ".join(literal(f"${leaf.path}") for leaf in actions.space.leaves)
    return Column(action.rows, action.key, f"try(json_extract({action.sql}, [{paths}]))::VARCHAR")


def _of_texts(action: Column) -> Json:
    counts = action.commonest(_MOST_NAMED + 1)
    stray = f"{action.number} IS NULL"
    if not action.is_codes and action.rows.count(stray) < 0.02 * len(action.rows):
        action.refuse(stray, "though nearly every other action is a number")
    if slip := misspelt(counts):
        cause = f"and elsewhere {shown(slip[1])}; spell and encode each action in one way"
        action.refuse(f"{action.sql} = {literal(slip[0])}", cause)
    if len(counts) > _MOST_NAMED:
        raise TableError(
            f"{action.rows.name}: {printable(action.label)} has over {_MOST_NAMED:,} different "
            "texts, which are too many actions; group them"
        )
    return _named(sorted(counts))


def _of_numbers(action: Column, mask_width: int | None) -> Json:
    numbers = action.numbers()
    action.refuse(np.isnan(numbers), "but every row needs an action")
    values = np.unique(numbers)
    if (values == values.round()).all():
        low, high = int(values[0]), int(values[-1])
        span = high - low + 1
        for start in (0, 1, low):
            if mask_width and start <= low and high < start + mask_width:
                return {"n": mask_width, "start": start}
        if _DENSE * span <= len(values) <= _MOST_NAMED and len(values) != mask_width:
            return {"n": span, "start": low}
    if len(values) > _MOST_VALUES and len(values) != mask_width:
        return _box(numbers[:, None], [])
    return _named([int(value) if value.is_integer() else value for value in values.tolist()])


def _of_lists(action: Column, mask_width: int | None) -> Json:
    numbers = action.lists(action.width, float)
    action.refuse(~np.isfinite(numbers).all(axis=1), "but must hold finite numbers only")
    shape = shape_of(action)
    low, high = numbers.min(axis=0), numbers.max(axis=0)
    if action.rows.has(f"contains({action.sql}, '.')") or (high - low).max() >= _MOST_VALUES:
        return _box(numbers, shape)
    if mask_width == (high + 1).sum() and low.min() >= 0:
        low = np.zeros_like(low)
    ends = {"low": _shaped(low.astype(int), shape), "high": _shaped(high.astype(int), shape)}
    return {"type": "MultiDiscrete", "shape": shape, "dtype": "int64"} | ends


def _box(numbers: Array, shape: list[int]) -> Json:
    is_whole = not shape and (numbers == numbers.round()).all()
    return {
        "type": "Box",
        "shape": shape,
        "dtype": "int64" if is_whole else "float32",
        "low": _shaped(numbers.min(axis=0), shape),
        "high": _shaped(numbers.max(axis=0), shape),
        "levels": LEVELS,
    }


def _shaped(bound: Array, shape: list[int]) -> Any:
    """One number if all are equal, as an environment's space is described."""
    return bound[0].item() if (bound == bound[0]).all() else bound.reshape(shape).tolist()


def _named(values: list[Any]) -> Json:
    return {"n": len(values), "start": 0, "values": values}


def _names(actions: Actions) -> list[str]:
    return [shown(value) for value in actions.description.get("values", [])] or actions.names()
