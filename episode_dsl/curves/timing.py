"""When each transition point comes."""

from itertools import pairwise

from episode_dsl.curves.arrays import Array
from episode_dsl.curves.properties import Properties


def place_in_time(properties: Properties) -> tuple[list[Array], list[Array]]:
    """Each point's time, and each bounded motif's width. Widths are never differences, which could be 0."""
    form = properties.form
    times, widths = [properties.xp.constant(form.start_time)], []
    for (first, last), (stretch, arrival) in zip(
        pairwise(form.anchors), _anchor_steps(properties), strict=True
    ):
        for inflection in range(first + 1, last):
            share = properties.share(f"{form.composition.point_name(inflection)}.time")
            widths.append(stretch * share.part)
            times.append(times[-1] + widths[-1])
            stretch = stretch * share.rest
        widths.append(stretch)
        times.append(arrival)
    return times, widths


def _anchor_steps(properties: Properties) -> list[tuple[Array, Array]]:
    """For each anchor after the start: how long after the previous one it comes, and its time."""
    form, xp = properties.form, properties.xp
    steps = []
    time = xp.constant(form.start_time)
    # While limits last, `time` is `limit` less `left`.
    limit, left = form.start_time, xp.constant(0)
    for anchor in form.anchors[1:]:
        name = f"{form.composition.point_name(anchor)}.time"
        earliest, latest = form.earliest(anchor), form.latest(anchor)
        wait = 0 if earliest is None else xp.maximum(xp.constant(earliest) - time, xp.constant(0))
        if latest is None:
            stretch = wait + properties.duration(name)
            time = time + stretch
        else:
            room = left + xp.constant(latest - limit)
            if earliest is not None:
                room = xp.minimum(room, xp.constant(latest - earliest))
            if form.composition.points[anchor] == "end":
                stretch, time = room, xp.constant(latest)
            else:
                share = properties.share(name)
                stretch, limit, left = wait + room * share.part, latest, room * share.rest
                time = time + stretch
        steps.append((stretch, time))
    return steps
