"""A network's first layers: from a state, as the environment gives it, to a vector."""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from poise.policy.spaces import Array, Category, Json, Leaf

Layout = tuple[int, int, int, int]  # frames, height, width and colours

_CATEGORY_WEIGHT = 0.3  # small at first, so that rare categories start out alike
_LARGEST_CODE = 16  # in a grid of such whole numbers, a difference of 1 is another kind of thing


class Features(nn.Module):
    """The first layer for numbers. A category, and the lack of a number, have a learnt row each."""

    mean: Tensor
    scale: Tensor
    columns: Tensor
    offsets: Tensor
    ends: Tensor
    gappy: Tensor
    later: Tensor
    is_change: Tensor

    def __init__(self, leaves: Sequence[Leaf], width: int) -> None:
        """Where a leaf comes again, as in a window, it is read as the change from the last time."""
        super().__init__()

        def by_column(values: list[object]) -> Array:
            pairs = zip(values, leaves, strict=True)
            return np.concatenate([np.broadcast_to(value, leaf.size) for value, leaf in pairs])  # type: ignore[call-overload]

        size = sum(leaf.size for leaf in leaves)
        self.linear = nn.Linear(size, width)
        self._span = by_column([leaf.high - leaf.low for leaf in leaves])
        self._is_ordered = by_column([not isinstance(leaf, Category) for leaf in leaves])
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("scale", torch.from_numpy(self._is_ordered).float())

        is_code = by_column(["lookup" in leaf.description for leaf in leaves])
        is_category = is_code | by_column([leaf.categorical for leaf in leaves])
        first, last = (by_column([_rows_of(leaf)[end] for leaf in leaves]) for end in (0, 1))
        counts = (last - first + 1)[is_category].astype(int)
        self._fix("columns", is_category.nonzero()[0])
        self._fix("offsets", counts.cumsum() - counts - first[is_category].astype(int))
        self._fix("ends", np.array([first, last], np.float32)[:, is_category])
        self.has_codes = bool(is_code.any())
        self.table = None
        if is_category.any():
            rows = torch.randn(counts.sum(), width) * _CATEGORY_WEIGHT / len(counts) ** 0.5
            rows[(counts.cumsum() - 1)[~self._is_ordered[is_category]]] = 0  # an unknown text's
            rows[is_code[is_category].repeat(counts)] = 0  # the number itself comes first
            self.table = nn.Parameter(rows)
            self.linear.weight.data[:, torch.from_numpy(is_category & ~is_code)] *= _CATEGORY_WEIGHT

        self._fix("gappy", by_column([leaf.may_be_missing for leaf in leaves]).nonzero()[0])
        self.gaps = nn.Linear(len(self.gappy), width, bias=False) if len(self.gappy) else None
        later = _later_columns(leaves)
        self._fix("later", later)
        self._fix("is_change", later != np.arange(size))
        self.has_changes = bool(self.is_change.any())

    def calibrate(self, states: Array) -> None:
        tensor = torch.from_numpy(states).to(self.mean.device)
        rows = np.ma.masked_invalid(
            self._with_changes(tensor.reshape(len(tensor), -1)).cpu().numpy()
        )
        mean = rows.mean(0, float).filled(0)
        deviation = rows.std(0, float).filled(0)
        # A feature that has not moved yet may move later: guess its size.
        span = self._span
        guess = np.where((span > 0) & (span < 1e9), span / 3, np.maximum(np.abs(mean), 1))
        moved = deviation > 1e-7 * np.abs(mean) + 1e-30
        self.mean.copy_(torch.from_numpy(mean))
        self.scale.copy_(torch.from_numpy(self._is_ordered / np.where(moved, deviation, guess)))

    def forward(self, states: Tensor) -> Tensor:
        rows = states if states.dim() == 2 else states.reshape(len(states), -1)
        scaled = (self._with_changes(rows) - self.mean).mul_(self.scale)
        if self.gaps is None:
            hidden = self.linear.forward(scaled)
        else:
            is_missing = rows.index_select(1, self.gappy).isnan().float()
            hidden = self.linear.forward(scaled.nan_to_num_()) + self.gaps.forward(is_missing)
        if self.table is None:
            return hidden
        categories = rows.index_select(1, self.columns)
        if self.has_codes:
            categories = categories.round().clamp(*self.ends)
        return hidden + functional.embedding(categories.long() + self.offsets, self.table).sum(1)

    def _with_changes(self, rows: Tensor) -> Tensor:
        """A velocity is a small difference of large numbers, which a layer is slow to find."""
        if not self.has_changes:
            return rows
        return rows - rows.index_select(1, self.later).where(self.is_change, 0)

    def _fix(self, name: str, values: Array) -> None:
        self.register_buffer(name, torch.from_numpy(values), persistent=False)


class Pixels(nn.Module):
    """The first layer for an image: channels first, and brightness up to 1."""

    scale: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout
        self.register_buffer("scale", torch.tensor(1.0))

    def calibrate(self, states: Array) -> None:
        largest = max(float(states.max()), -float(states.min()))
        are_codes = largest <= _LARGEST_CODE and not (states % 1).any()
        self.scale.fill_(1 if are_codes else 1 / largest)

    def forward(self, states: Tensor) -> Tensor:
        images = states.view(-1, *self.layout).permute(0, 1, 4, 2, 3).flatten(1, 2)
        # Convolutions on the CPU are quickest with the channels next to each other in memory.
        images = images.contiguous(memory_format=torch.channels_last)
        return images.to(torch.float32, copy=True).mul_(self.scale)


class Tower(nn.Module):
    """Layers for some of a row's columns."""

    columns: Tensor

    def __init__(self, columns: Array, layers: list[nn.Module]) -> None:
        super().__init__()
        self.register_buffer("columns", torch.from_numpy(columns), persistent=False)
        self.layers = nn.Sequential(*layers)


class Towers(nn.Module):
    """The first layer for pictures among other things. One that comes again is more frames."""

    def __init__(self, leaves: Sequence[Leaf], pictures: list[Leaf], width: int) -> None:
        super().__init__()
        owners = np.repeat(np.array(leaves, object), [leaf.size for leaf in leaves])
        towers = []
        for picture in pictures:
            one = cast(Layout, image_layout(picture.description))
            layout = (one[0] * leaves.count(picture), *one[1:])
            towers.append(Tower(np.flatnonzero(owners == picture), convolutions(layout, width)))
        if others := [leaf for leaf in leaves if leaf not in pictures]:
            columns = np.flatnonzero([owner not in pictures for owner in owners])
            towers.append(Tower(columns, [Features(others, width)]))
        self.towers = towers
        self.registered = nn.ModuleList(towers)

    def calibrate(self, states: Array) -> None:
        for tower in self.towers:
            tower.layers[0].calibrate(states[:, tower.columns.cpu().numpy()])  # type: ignore[operator]

    def forward(self, rows: Tensor) -> Tensor:
        first, *others = (t.layers(rows.index_select(1, t.columns)) for t in self.towers)
        return sum(others, first)  # type: ignore[no-any-return]


def image_layout(box: Json) -> Layout | None:
    """None for a Box that is no picture."""
    match box["shape"]:
        case (height, width) if box["dtype"] in ("uint8", "bool"):
            layout = (1, height, width, 1)
        case (frames, height, width) if frames < min(height, width):
            layout = (frames, height, width, 1)
        case (height, width, colours):
            layout = (1, height, width, colours)
        case (frames, height, width, colours):
            layout = (frames, height, width, colours)
        case _:
            return None
    return layout if min(layout[1:3]) >= 5 else None


def convolutions(layout: Layout, width: int) -> list[nn.Module]:
    channels = layout[0] * layout[3]
    sides = list(layout[1:3])
    if min(sides) >= 36:
        plan = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]  # filters, kernel and stride, as in Nature 2015
    else:
        plan = [(16, 3, 1)] if min(sides) < 16 else [(16, 4, 2), (32, 3, 1)]
    layers: list[nn.Module] = [Pixels(layout)]
    for filters, kernel, stride in plan:
        convolution = nn.Conv2d(channels, filters, kernel, stride)
        layers += [convolution.to(memory_format=torch.channels_last), nn.ReLU(inplace=True)]  # type: ignore[call-overload]
        channels = filters
        sides = [(side - kernel) // stride + 1 for side in sides]
    return [*layers, nn.Flatten(), nn.Linear(channels * math.prod(sides), width)]


def _rows_of(leaf: Leaf) -> tuple[object, object]:
    """The first and the last value with a learnt row. A code has one more, for each side of it."""
    if "lookup" not in leaf.description:
        return leaf.limits
    low, high = leaf.description["lookup"]
    return low - 1, high + 1


def _later_columns(leaves: Sequence[Leaf]) -> Array:
    """For each column, that of the same number one step later; or its own."""
    later: list[int] = []
    starts: dict[Leaf, int] = {}
    for leaf in leaves:
        is_continuous = not (leaf.whole or leaf.may_be_missing or "levels" in leaf.description)
        start = starts.get(leaf, len(later)) if is_continuous else len(later)
        starts[leaf] = len(later)
        later += range(start, start + leaf.size)
    return np.array(later)
