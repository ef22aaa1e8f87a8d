"""The part of the domain that a leaf of the composition map covers, and how the training subjects spread in it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import inf, nextafter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from episode_dsl.model.fitted import LevelFeature, Model, NumberFeature
from episode_dsl.model.gam import Floats
from episode_dsl.model.regions import Leaf, LevelSplit, NumberSplit, Tree

GRID = 120


@dataclass(frozen=True)
class Cell:
    """A closed range of floats for each number, and the levels of each other feature. `assume` is left aside."""

    ranges: Mapping[str, tuple[float, float]]
    levels: Mapping[str, tuple[str, ...]]

    @classmethod
    def whole(cls, model: Model) -> "Cell":
        features = model.features.items()
        return cls(
            {n: (float(f.range[0]), float(f.range[1])) for n, f in features if isinstance(f, NumberFeature)},
            {n: f.levels for n, f in features if isinstance(f, LevelFeature)},
        )

    @property
    def is_empty(self) -> bool:
        return any(low > high for low, high in self.ranges.values()) or not all(self.levels.values())

    def side(self, split: NumberSplit | LevelSplit, left: bool) -> "Cell":
        name = split.feature
        if isinstance(split, LevelSplit):
            kept = tuple(level for level in self.levels[name] if (level in split.levels) == left)
            return replace(self, levels={**self.levels, name: kept})
        low, high = self.ranges[name]
        ends = (
            (low, min(high, split.threshold)) if left else (max(low, nextafter(split.threshold, inf)), high)
        )
        return replace(self, ranges={**self.ranges, name: ends})

    def hull(self, other: "Cell") -> "Cell":
        return Cell(
            {
                n: (min(a, other.ranges[n][0]), max(b, other.ranges[n][1]))
                for n, (a, b) in self.ranges.items()
            },
            {n: tuple(dict.fromkeys(own + other.levels[n])) for n, own in self.levels.items()},
        )

    def grid(self, name: str) -> NDArray[Any]:
        return (
            np.array(self.levels[name]) if name in self.levels else np.linspace(*self.ranges[name], GRID + 1)
        )


def leaves(tree: Tree, cell: Cell) -> Iterator[tuple[int, Cell]]:
    """Each leaf that some of the cell reaches: its region, and that part of the cell."""
    if cell.is_empty:
        return
    if isinstance(tree, Leaf):
        yield tree.region, cell
    else:
        yield from leaves(tree.left, cell.side(tree, True))
        yield from leaves(tree.right, cell.side(tree, False))


def region_cells(model: Model, output: str) -> dict[int, Cell]:
    """For each region that the tree reaches, the least cell that holds it."""
    cells: dict[int, Cell] = {}
    for region, cell in leaves(model.outputs[output].tree, Cell.whole(model)):
        cells[region] = cells.get(region, cell).hull(cell)
    return dict(sorted(cells.items()))


def spread(model: Model, cell: Cell, name: str) -> tuple[NDArray[Any], Floats]:
    """Values of the feature in the cell, and the training subjects' share at each; even where none was seen."""
    feature = model.features[name]
    if isinstance(feature, LevelFeature):
        counts = dict(zip(feature.levels, feature.counts, strict=False))
        values, weights = cell.grid(name), np.array([counts.get(k, 0) for k in cell.levels[name]], float)
    else:
        low, high = (
            max(cell.ranges[name][0], feature.observed[0]),
            min(cell.ranges[name][1], feature.observed[1]),
        )
        values = np.linspace(low, high, GRID + 1) if low <= high else cell.grid(name)
        bars = np.array(feature.histogram or (1,), float)
        edges = np.linspace(*feature.observed, len(bars) + 1)
        weights = bars[np.searchsorted(edges[1:-1], values, side="right")]
    weights = weights if weights.any() else np.ones(len(values))
    return values, weights / weights.sum()
