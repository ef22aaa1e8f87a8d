"""Centred shape functions with their confidence bands, above each feature's distribution."""

from math import ceil
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import MaxNLocator

from episode_dsl.model.effects import Effect, Property, is_named, properties_of
from episode_dsl.model.fitted import LevelFeature, Model, NumberFeature
from episode_dsl.report.model_phrases import OutputWords, labelled, noun_of
from episode_dsl.report.plotting import GREY, PALE, PALETTE, Picture

COLUMNS = 3
BARS = "#b9c4cc"


def effect_pictures(model: Model, output: str) -> list[Picture]:
    """For each region, one per property that depends on a feature, then one for all internal parameters."""
    words, pictures = OutputWords(model, output), []
    for region, properties in properties_of(model, output).items():
        varying, where = [found for found in properties if found.effects], words.where(region)
        pictures += [_property_picture(words, found, where) for found in varying if is_named(found.name)]
        if internal := [found for found in varying if not is_named(found.name)]:
            pictures.append(_internal_picture(words, internal, where))
    return pictures


def _property_picture(words: OutputWords, found: Property, where: str) -> Picture:
    names = found.features
    rows = ceil(len(names) / COLUMNS)
    unit = words.unit_of(found.name)
    scale = "× the typical" if found.is_ratio else labelled("added to the typical", unit)

    def draw(figure: FigureBase) -> None:
        grid = figure.add_gridspec(2 * rows, COLUMNS, height_ratios=(5, 1) * rows)
        first = None
        for index, name in enumerate(names):
            row, column = divmod(index, COLUMNS)
            axes = figure.add_subplot(grid[2 * row, column], sharey=first)
            below = figure.add_subplot(grid[2 * row + 1, column], sharex=axes)
            first = first or axes
            _panel(axes, below, found, name)
            if column == 0:
                axes.set_ylabel(f"{scale}\n{fill(noun_of(found), 26)}")
        banded = any(effect.band(effect.grid) for effect in found.effects)
        key = (
            "Bands and whiskers: 95% confidence. " * banded + "Bars: training curves. Grey: beyond the data."
        )
        figure.supxlabel(key, x=0.01, ha="left", fontsize=7, color=GREY)

    title = f"{words.output}: {found.name}{where} (typical {noun_of(found)}: {words.typical(found)})"
    return Picture(title, 0.2 + 1.9 * rows, draw)


def _panel(axes: Axes, below: Axes, found: Property, name: str) -> None:
    feature, effects = found.model.features[name], [e for e in found.effects if e.term.feature == name]
    axes.axhline(float(found.is_ratio), color=GREY, lw=0.6, ls="--")
    axes.tick_params(labelbottom=False, bottom=False)
    axes.yaxis.set_major_locator(MaxNLocator(5))
    below.set(yticks=[], xlabel=fill(labelled(name, feature.unit), 32))
    below.spines["left"].set_visible(False)
    if isinstance(feature, LevelFeature):
        _levels(axes, below, effects, feature)
    else:
        _splines(axes, below, effects, feature)
    lines = [(line, e.term.when) for line, e in zip(axes.lines[1:], effects, strict=False) if e.term.when]
    if lines:
        labels = [f"{when.feature} = {when.level}" for _, when in lines]
        axes.legend([line for line, _ in lines], labels, fontsize=6.5, handlelength=1)


def _splines(axes: Axes, below: Axes, effects: list[Effect], feature: NumberFeature) -> None:
    grid = effects[0].grid
    for index, effect in enumerate(effects):
        colour = PALETTE[index % len(PALETTE)]
        axes.plot(grid, effect.at(grid), color=colour)
        if band := effect.band(grid):
            axes.fill_between(grid, *band, color=colour, alpha=0.2, lw=0)
    for low, high in ((grid[0], feature.observed[0]), (feature.observed[1], grid[-1])):
        if low < high:
            axes.axvspan(low, high, color=PALE, lw=0, zorder=0)
    if feature.histogram:
        below.stairs(
            feature.histogram,
            np.linspace(*feature.observed, len(feature.histogram) + 1),
            fill=True,
            color=BARS,
        )
    if grid[0] < grid[-1]:
        axes.set_xlim(grid[0], grid[-1])
    below.xaxis.set_major_locator(MaxNLocator(4))


def _levels(axes: Axes, below: Axes, effects: list[Effect], feature: LevelFeature) -> None:
    labels = effects[0].grid
    places = np.arange(len(labels))
    for index, effect in enumerate(effects):
        colour, shifted = PALETTE[index % len(PALETTE)], places + 0.6 * ((index + 0.5) / len(effects) - 0.5)
        axes.plot(shifted, effect.at(labels), "o", color=colour, ms=4)
        if band := effect.band(labels):
            axes.vlines(shifted, *band, color=colour, lw=1)
    counts = dict(zip(feature.levels, feature.counts, strict=False))
    below.bar(places, [counts.get(label, 0) for label in labels], 0.6, color=BARS)
    texts = [label if len(label) <= 16 else f"{label[:15]}…" for label in labels]
    crowded = max(map(len, texts)) * len(texts) > 26
    below.set_xticks(places, texts, rotation=90 * crowded, fontsize=6.5 if crowded else 8)
    axes.set_xlim(-0.6, len(labels) - 0.4)


def _internal_picture(words: OutputWords, internal: list[Property], where: str) -> Picture:
    names = [name for name in words.model.features if any(name in found.features for found in internal)]
    factors = np.array(
        [
            [
                max((1 + e.size for e in found.effects if e.term.feature == name), default=np.nan)
                for name in names
            ]
            for found in internal
        ]
    )

    def draw(figure: FigureBase) -> None:
        axes = figure.subplots()
        axes.pcolormesh(
            np.log(factors), cmap="Blues", vmin=0, vmax=2 * np.log(np.nanmax(factors, initial=10))
        )
        for (row, column), factor in np.ndenumerate(factors):
            text = "–" if np.isnan(factor) else f"×{factor:.3g}"
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center")
        columns = max(len(names), 6)
        axes.set_xticks(np.arange(len(names)) + 0.5, [fill(name, 80 // columns) for name in names])
        axes.set_yticks(np.arange(len(internal)) + 0.5, [found.name for found in internal])
        axes.set(xlim=(0, columns), ylim=(len(internal), 0))
        axes.tick_params(length=0, labelbottom=False, labeltop=True)
        axes.spines[:].set_visible(False)
        key = "The largest factor, up or down, by which a feature moves the parameter (its odds, if it is a share)."
        figure.supxlabel(key, x=0.01, ha="left", fontsize=7, color=GREY)

    title = f"{words.output}: the parameters that bend the curve between its points{where}"
    return Picture(title, 0.6 + 0.2 * len(internal), draw)
