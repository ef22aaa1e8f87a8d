"""Expressions, conditions and claims in their canonical wording."""

from collections.abc import Iterable

from episode_dsl.language import tree
from episode_dsl.language.literals import render_name, render_number, render_text
from episode_dsl.language.shapes import render_patterns

MOST_MOTIFS_SHOWN = 12

_OR, _AND, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(9)
_PRECEDENCE = {"+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT, "^": _POWER}


def composition_text(motifs: tree.Motifs) -> str:
    return f"({', '.join(motifs[:MOST_MOTIFS_SHOWN])}{', ...' * (len(motifs) > MOST_MOTIFS_SHOWN)})"


def render_range(extent: tree.Range) -> str:
    return f"{render_number(extent.low)} .. {'inf' if extent.high is None else render_number(extent.high)}"


class Wording:
    """Quantities carry their output's name only where they must."""

    def __init__(self, features: Iterable[tree.Feature] = (), output_count: int = 1) -> None:
        self._features = {feature.name: feature for feature in features}
        self._has_several_outputs = output_count > 1

    def claim(self, claim: tree.Claim | tree.Expectation) -> str:
        """Without its verb and label."""
        if isinstance(claim, tree.Expectation):
            return self._expectation(claim)
        return "".join(
            [
                self.condition(claim.body),
                f" for t in {render_range(claim.times)}" if claim.times else "",
                f" strength {render_number(claim.strength)}" if claim.strength is not None else "",
                self.where(claim.where),
            ]
        )

    def where(self, condition: tree.Condition | None) -> str:
        return f" where {self.condition(condition)}" if condition else ""

    def condition(self, node: tree.Condition, at_least: int = _OR) -> str:
        text, precedence = self._condition(node)
        return text if precedence >= at_least else f"({text})"

    def expression(self, node: tree.Expression, at_least: int = _SUM) -> str:
        text, precedence = self._expression(node)
        return text if precedence >= at_least else f"({text})"

    def _expectation(self, claim: tree.Expectation) -> str:
        metric = self._prefix(claim.output, "") + claim.metric if claim.output else claim.metric
        if claim.level is not None:
            metric += f"({self.expression(tree.Number(claim.level * 100), _ATOM)}%)"
        by = f" by {render_name(claim.by)}" if claim.by else ""
        on = f" on {render_name(claim.on)}" if claim.on else ""
        return (
            metric + self.condition(claim.test).removeprefix(claim.metric) + by + on + self.where(claim.where)
        )

    def _prefix(self, output: str, quantity: str) -> str:
        return f"{render_name(output)}." if self._has_several_outputs or quantity in self._features else ""

    def _level(self, name: str, label: str) -> str:
        levels = (self._features[name].levels or ()) if name in self._features else ()
        return (
            label if any(level.is_number and level.label == label for level in levels) else render_text(label)
        )

    def _condition(self, node: tree.Condition) -> tuple[str, int]:
        match node:
            case tree.Or(operands):
                return " or ".join(self.condition(operand, _AND) for operand in operands), _OR
            case tree.And(operands):
                return " and ".join(self.condition(operand, _NOT) for operand in operands), _AND
            case tree.Not(tree.IsMissing(operand)):
                text = f"{self.expression(operand)} is not missing"
            case tree.Not(tree.HasLevel(feature, [label])):
                text = f"{render_name(feature)} != {self._level(feature, label)}"
            case tree.Not(negated):
                return f"not {self.condition(negated, _NOT)}", _NOT
            case tree.Compare(left, relation, right):
                text = f"{self.expression(left)} {relation} {self.expression(right)}"
            case tree.InRange(operand, low, high):
                text = f"{self.expression(operand)} in {self.expression(low)} .. {self.expression(high)}"
            case tree.HasLevel(feature, labels):
                levels = ", ".join(self._level(feature, label) for label in labels)
                text = f"{render_name(feature)} " + (
                    f"= {levels}" if len(labels) == 1 else f"in {{{levels}}}"
                )
            case tree.ShapeIs(output, compositions):
                text = f"{self._prefix(output, '')}shape is {render_patterns(compositions)}"
            case tree.IsMissing(operand):
                text = f"{self.expression(operand)} is missing"
            case tree.Trend(operand, feature, kind, strict):
                verb = "independent of" if kind == "independent" else f"{'strictly ' * strict}{kind} with"
                text = f"{self.expression(operand)} {verb} {render_name(feature)}"
        return text, _COMPARISON

    def _expression(self, node: tree.Expression) -> tuple[str, int]:
        match node:
            case tree.Number():
                return _number(node)
            case tree.Unary("-", operand):
                return f"-{self.expression(operand, _POWER)}", _SIGN
            case tree.Binary("^", left, right):
                return f"{self.expression(left, _ATOM)}^{self.expression(right, _SIGN)}", _POWER
            case tree.Binary(operator, left, right):
                level = _PRECEDENCE[operator]
                return f"{self.expression(left, level)} {operator} {self.expression(right, level + 1)}", level
            case tree.Infinity():
                text = "inf"
            case tree.Time():
                text = "t"
            case tree.Text(value):
                text = render_text(value)
            case tree.FeatureValue(name) | tree.Column(name):
                text = render_name(name)
            case tree.PointProperty(output, point, ordinal, coordinate):
                text = (
                    f"{self._prefix(output, '')}{point}{f'({ordinal})' if ordinal > 1 else ''}.{coordinate}"
                )
            case tree.Quantity(output, name, arguments):
                text = (
                    self._prefix(output, "") + self._call(name, arguments)
                    if arguments
                    else (self._prefix(output, name) + name)
                )
            case tree.Unary(function, operand):
                text = self._call(function, [operand])
            case tree.RowFunction(name, arguments):
                text = self._call(name, arguments)
            case tree.Reduce(reducer, operand, where):
                text = f"{reducer}({self.expression(operand)}{self.where(where)})"
            case tree.At(operand, changes):
                settings = ", ".join(
                    f"{render_name(name)} = {self.value_of(name, to)}" for name, to in changes
                )
                text = f"at({self.expression(operand)}, {settings})"
        return text, _ATOM

    def value_of(self, feature: str, value: tree.Expression) -> str:
        return self._level(feature, value.value) if isinstance(value, tree.Text) else self.expression(value)

    def _call(self, name: str, arguments: Iterable[tree.Expression]) -> str:
        return f"{name}({', '.join(map(self.expression, arguments))})"


def _number(node: tree.Number) -> tuple[str, int]:
    text = render_number(node.value)
    if node.unit:
        text = f"({text}) [{node.unit}]" if "/" in text else f"{text} [{node.unit}]"
        return text, _SIGN if text.startswith("-") else _POWER
    return text, _PRODUCT if "/" in text else _SIGN if node.value < 0 else _ATOM
