"""Generic passes over the tree. None of them recurses."""

from collections.abc import Iterator

from episode_dsl.language.tree import At, FeatureValue, Given, HasLevel, Node, Spec, Trend


def children(node: Node | Spec) -> list[Node]:
    found = []
    pending: list[object] = [*reversed(vars(node).values())]
    while pending:
        value = pending.pop()
        if isinstance(value, Node):
            found.append(value)
        elif isinstance(value, tuple):
            pending.extend(reversed(value))
    return found


def walk(node: Node | Spec) -> Iterator[Node]:
    """The node itself and all its descendants, parents first and left to right."""
    pending = [node] if isinstance(node, Node) else children(node)[::-1]
    while pending:
        current = pending.pop()
        yield current
        pending.extend(reversed(children(current)))


def features_in(node: Node | Spec) -> set[str]:
    """Every feature that is read, tested, varied by a trend or changed by `at`."""
    names: set[str] = set()
    for part in walk(node):
        match part:
            case FeatureValue(name=name) | HasLevel(feature=name) | Trend(feature=name):
                names.add(name)
            case Given(feature=str(name)):
                names.add(name)
            case At(changes=changes):
                names.update(changed for changed, _ in changes)
    return names
