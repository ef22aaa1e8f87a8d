"""A decision against the oracle's witnesses, each of them read again in 80 digits."""

from dataclasses import replace

from benchmarks.soundness.meaning import Meaning
from benchmarks.soundness.numbers import PRECISE, Unsettled, exact
from benchmarks.soundness.subjects import Subjects
from benchmarks.soundness.survey import Witness, left_side, trends_of
from episode_dsl.language import tree

FAULTS = ("false proof", "false refutation", "wrong bounds", "wrong value", "false emptiness")
VALUE_TOLERANCE = 1e-6
"""Of a counterexample's stated value: relative, or absolute below 1."""


class Judge:
    def __init__(self, spec, model, claim):
        self.spec, self.model, self.claim = spec, model, claim

    def faults(self, decision, witnesses):
        """Those of `FAULTS` that the decision has, and "unsettled" if the oracle could not read a witness."""
        found = set()
        tests = [(self._against_witness, witness) for witness in witnesses]
        if decision and decision.verdict == "refuted":
            tests.append((self._against_counterexample, decision.counterexample))
        for test, subject in tests:
            try:
                found.update(test(decision, subject))
            except Unsettled:
                found.add("unsettled")
        return found

    def _against_witness(self, decision, witness):
        """No decision means that the verifier refused the claim, as one about nobody."""
        if decision and decision.verdict in ("unknown", "refuted") and not decision.bounds:
            return
        own, twin = self._read(witness)
        if own is None:
            return
        if decision is None or decision.verdict == "not applicable":
            if twin or not trends_of(self.claim):
                yield "false emptiness"
            return
        if decision.verdict == "proved" and not self._slack(witness, own, twin) > 0:
            yield "false proof"
        if decision.bounds:
            value, bounds = own.value(left_side(self.claim)), map(PRECISE.xp.constant, decision.bounds)
            for relation, bound in zip((">=", "<="), bounds, strict=True):
                if value != bound and own.compare(value, relation, bound) < 0:
                    yield "wrong bounds"

    def _against_counterexample(self, _, found):
        witness = Witness(found.features, found.time, found.other)
        candidates = [witness]
        if found.other:
            changed = [name for name, value in found.features.items() if found.other[name] != value]
            candidates = [replace(witness, trend=x) for x in trends_of(self.claim) if [x.feature] == changed]
        readings = [(candidate, *self._read(candidate)) for candidate in candidates]
        if not any(own and not self._slack(x, own, twin) > 0 for x, own, twin in readings):
            yield "false refutation"
        elif found.value is not None and (left := left_side(self.claim)):
            value = readings[0][1].value(left)
            is_huge = abs(value) > 1e308 and value * found.value > 1e300
            if not is_huge and not abs(value - found.value) <= VALUE_TOLERANCE * max(abs(value), 1):
                yield "wrong value"

    def _slack(self, witness, own, twin):
        return own.pair_slack(witness.trend, twin) if twin else own.slack(self.claim.body)

    def _read(self, witness):
        """The subject and any twin, or twice None if the claim does not speak of them."""
        own = self._meaning(witness.features, witness.time)
        twin = witness.other and own.changed(self._precise(witness.other))
        inside = self._is_in_time(witness.time) and own.admits(self.claim)
        if twin and inside:
            name, is_ordered = witness.trend.feature, witness.trend.kind != "independent"
            inside = twin.admits(self.claim)
            inside = inside and (not is_ordered or own.subjects.number(name) < twin.subjects.number(name))
        return (own, twin) if inside else (None, None)

    def _meaning(self, features, time):
        subject = Subjects(self.model, PRECISE, self._precise(features))
        return Meaning(self.spec, subject, None if time is None else PRECISE.xp.constant(time))

    def _precise(self, features):
        return {name: x if isinstance(x, str) else PRECISE.xp.constant(x) for name, x in features.items()}

    def _is_in_time(self, time):
        times: tree.Range | None = self.claim.times
        if times is None or time is None:
            return times is time
        last = self.spec.time_span.high if times.high is None else times.high
        return times.low <= exact(time) and (last is None or exact(time) <= last)
