"""A spec as canonical text, and its fingerprint.

Stored models and certificates depend on this text: a change to it for an existing spec breaks them.
"""

from fractions import Fraction
from hashlib import sha256

from episode_dsl.language import tree
from episode_dsl.language.literals import render_name, render_number, render_text
from episode_dsl.language.shapes import render_patterns
from episode_dsl.language.wording import Wording, render_range

_ROWS = Wording()


def fingerprint(spec: tree.Spec) -> str:
    """The same for text and YAML, whatever the comments and layout."""
    return sha256(render_spec(spec).encode()).hexdigest()


def render_expression(node: tree.Expression, spec: tree.Spec | None = None) -> str:
    """Give the spec to have quantities prefixed with their output, where it has several."""
    return _wording(spec).expression(node)


def render_condition(node: tree.Condition, spec: tree.Spec | None = None) -> str:
    return _wording(spec).condition(node)


def render_claim(claim: tree.Claim | tree.Expectation, spec: tree.Spec | None = None) -> str:
    """Without its verb and label."""
    return _wording(spec).claim(claim)


def render_spec(spec: tree.Spec) -> str:
    """Text that parses to an equal spec."""
    wording, context = _wording(spec), spec.context
    texts = {"context": context.use, "question": context.question, "risk": context.risk}
    lines = [
        "language 1",
        f"model {render_name(spec.name)}",
        *(f"{keyword} {render_text(text)}" for keyword, text in texts.items() if text is not None),
        *_data(spec),
        *([f"valid for t in {render_range(spec.valid_for)}"] if spec.valid_for else []),
        *(_feature(feature, wording) for feature in spec.features),
        *(f"assume {wording.condition(assumption.condition)}" for assumption in spec.assumptions),
        *(line for output in spec.outputs for line in _output(output, spec)),
        *(_claim(claim, wording) for claim in spec.claims),
        *_fit(spec.fit),
    ]
    return "\n".join(lines) + "\n"


def _wording(spec: tree.Spec | None) -> Wording:
    return Wording(spec.features, len(spec.outputs)) if spec else Wording()


def _block(head: str, statements: list[str | None]) -> list[str]:
    return [f"{head} {{", *(f"  {statement}" for statement in statements if statement), "}"]


def _unit(unit: str | None) -> str:
    return f" [{unit}]" if unit else ""


def _source(declared: tree.Feature | tree.Output) -> str:
    return (
        "" if declared.source == tree.Column(declared.name) else f" from {_ROWS.expression(declared.source)}"
    )


def _data(spec: tree.Spec) -> list[str]:
    data, axis = spec.data, _unit(spec.time_unit)
    if spec.time_span != tree.Range(Fraction(0), None):
        axis += f" in {render_range(spec.time_span)}"
    if data is None:
        return [f"time{axis}"] if axis else []
    options = data.options
    texts = {name: getattr(options, name) for name in ("separator", "decimal", "encoding", "sheet")}
    statements = [
        *(f"{keyword} {render_text(text)}" for keyword, text in texts.items() if text is not None),
        f"header {options.header}" if options.header is not None else None,
        f"missing {', '.join(map(render_text, options.missing))}" if options.missing else None,
        *(f"wide {render_name(wide.column)} from {render_text(wide.pattern)}" for wide in data.wide),
        f"subject {', '.join(render_name(column.name) for column in data.subject)}",
        f"time {_ROWS.expression(data.time)}{axis}",
        f"keep {_ROWS.condition(data.keep)}" if data.keep else None,
        f"dose {_ROWS.expression(data.dose.amount)}{_ROWS.where(data.dose.where)}" if data.dose else None,
        *map(_holdout, data.holdouts),
    ]
    return _block(f"data {render_text(data.path)}", statements)


def _holdout(holdout: tree.Holdout) -> str:
    picked = _ROWS.where(holdout.where) if holdout.path is None else f" {render_text(holdout.path)}"
    return f"holdout {render_name(holdout.name)}{picked}"


def _feature(feature: tree.Feature, wording: Wording) -> str:
    text = f"feature {render_name(feature.name)}{_unit(feature.unit)}"
    if feature.range:
        text += f" in {render_range(feature.range)}"
    if feature.levels:
        text += f" in {{{', '.join(map(_level, feature.levels))}}}"
    text += _source(feature)
    if isinstance(feature.otherwise, str):
        return f"{text} else drop"
    return f"{text} else {wording.value_of(feature.name, feature.otherwise)}" if feature.otherwise else text


def _level(level: tree.Level) -> str:
    if level.code is None:
        return render_text(level.label)
    code = render_text(level.code) if isinstance(level.code, str) else render_number(level.code)
    return code if level.is_number else f"{render_text(level.label)} = {code}"


def _output(output: tree.Output, spec: tree.Spec) -> list[str]:
    head = (
        f"output {render_name(output.name)}{_unit(output.unit)}{_source(output)}{_ROWS.where(output.where)}"
    )
    censored = output.censored
    return _block(
        head,
        [
            f"shape {render_patterns(output.shape.compositions)}",
            f"start = {_start(output.start, output, spec)}" if output.start else None,
            f"error {output.error}",
            f"censored below {_ROWS.expression(censored.limit)}{_ROWS.where(censored.where)}"
            if censored
            else None,
        ],
    )


def _start(start: tree.Given, output: tree.Output, spec: tree.Spec) -> str:
    if start.feature is None:
        return render_number(start.factor)
    unit = next(feature.unit for feature in spec.features if feature.name == start.feature)
    # The factor already converts between the two units, and says so.
    ratio = f"({output.unit})/({unit})" if unit and output.unit and unit != output.unit else None
    if start.factor == 1 and ratio is None:
        return render_name(start.feature)
    return _ROWS.expression(
        tree.Binary("*", tree.FeatureValue(start.feature), tree.Number(start.factor, ratio))
    )


def _claim(claim: tree.Claim | tree.Expectation, wording: Wording) -> str:
    verb, text = claim.verb if isinstance(claim, tree.Claim) else "expect", wording.claim(claim)
    return f"{verb} {text}" if claim.name == text else f"{verb} {render_text(claim.name)}: {text}"


def _fit(fit: tree.Fit) -> list[str]:
    numbers = {
        name: getattr(fit, name) for name in ("seed", "folds", "depth", "min_leaf", "min_gain", "motif_cost")
    }
    return _block(
        "fit",
        [
            *(
                f"{name} {render_number(Fraction(value))}"
                for name, value in numbers.items()
                if value is not None
            ),
            f"link {fit.link}",
            None if fit.vary_by is None else f"vary by {', '.join(map(render_name, fit.vary_by)) or 'none'}",
        ],
    )
