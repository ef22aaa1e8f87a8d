"""Random claims with their limits planted beside the true extremes, and the witnesses that found those."""

from dataclasses import dataclass, replace
from math import isfinite

import numpy as np

from benchmarks.soundness.meaning import Meaning
from benchmarks.soundness.numbers import FLOATS
from benchmarks.soundness.phrases import QUANTITIES, Phrases, WildPhrases
from benchmarks.soundness.subjects import Subjects
from benchmarks.soundness.survey import Survey, Witness, trends_of
from episode_dsl.language import tree
from episode_dsl.language.loading import parse_claim

FORMS = ("arithmetic", "at", "for", "and, or, not", "trend")
HAIRS = (1e-12, 1e-9, 1e-6, 1e-4, 1e-3, 1e-2, 0.1, 0.3)
"""How far a limit lies from the extreme, as a share of the extreme's size."""


class Unplantable(Exception):
    """There is no finite extreme to put a limit beside."""


@dataclass(frozen=True)
class Planted:
    text: str
    claim: tree.Claim
    witnesses: list[Witness]


class Planter:
    """Claims of the sort that people write, each a share `margin` from turning true or false."""

    kinds = (*QUANTITIES, *FORMS)
    vocabulary = Phrases

    def __init__(self, spec, model, rng, margin=0.01):
        self.spec, self.model, self.rng, self.margin = spec, model, rng, margin
        self.survey, self.say = Survey(spec, model, rng), self.vocabulary(spec, model, rng, self._typical)

    def can_plant(self, kind):
        return kind not in QUANTITIES or kind in self.say.kinds()

    def plant(self, kind):
        """One claim, or several about the same expression."""
        say = self.say
        where = self._where()
        match kind:
            case "for":
                return self._limited(self._in_time(), f" for t in {say.window(' .. ')}{where}")
            case "at":
                return self._limited(self._moved(), where)
            case "arithmetic":
                return self._limited(self._arithmetic(), where)
            case "and, or, not":
                return self._compound(where)
            case "trend":
                return self._trend(where)
        return self._limited(say.quantity(kind), where)

    def _where(self):
        return f" where {self.say.condition()}" if self.rng.random() < 0.3 else ""

    def _in_time(self):
        return f"{self.say.prefix}{self.say.pick('value', 'value', 'slope')}(t)"

    def _moved(self):
        quantity = self.say.quantity()
        return f"at({quantity}, {self.say.change()}){self.say.pick('', f' / {quantity}')}"

    def _arithmetic(self):
        say = self.say
        a, b = say.quantity("value"), say.quantity("max_value, min_value")
        return say.pick(f"{a} / {b}", f"{a} + {b}", f"{say.quantity()} * {say.ordered()}", f"{a}^2")

    def _shift(self, size):
        """Positive where the claim is meant to hold."""
        if not 1e-9 < size < 1e12:
            raise Unplantable
        return self.say.pick(1, 1, -1) * self.margin * size

    def _beside(self, sightings, upper):
        """A limit for the least of something, or for its greatest."""
        extremes = (sightings[0].least, -sightings[1].least)
        # Next to 0, a share of the extreme is no margin at all.
        size = max(abs(extremes[upper]), 0.1 * min(abs(extremes[not upper]), 1e12))
        limit = extremes[upper] + (1 if upper else -1) * self._shift(size)
        return limit if isfinite(limit) else self.say.pick(0, 1, -1)

    def _limited(self, expression, suffix):
        probe = self._parse(f"{expression} <= 0{suffix}")
        sightings = self.survey.extremes(probe, probe.body.left)
        low, high = sorted(self._beside(sightings, upper) for upper in (False, True))
        tests = [
            f"{self.say.pick('<', '<=')} {self._beside(sightings, True)!r}",
            f"{self.say.pick('>', '>=')} {self._beside(sightings, False)!r}",
            f"in {low!r} .. {high!r}",
        ]
        # One subject without the quantity refutes all three alike.
        tests = [self.say.pick(*tests)] if sightings[0].has_gaps else tests
        return self._planted([f"{expression} {test}{suffix}" for test in tests], sightings)

    def _planted(self, texts, sightings):
        witnesses = [witness for sighting in sightings for witness in sighting.witnesses]
        return [Planted(text, self._parse(text), witnesses) for text in texts]

    def _compound(self, where):
        """The limit is planted for those subjects whom the other comparison does not excuse."""
        say = self.say
        a, b = say.quantity(), say.quantity(say.pick("point", "value"))
        excuse = say.pick(f"{b} {say.pick('<', '>=')} {self._typical(b):.4g}", say.condition())
        probe = self._parse(f"{a} <= 0 or ({excuse}){where}")
        comparison, *excuses = probe.body.operands
        others = tree.Not(tree.Or(tuple(excuses)))
        narrowed = replace(probe, where=tree.And((probe.where, others)) if where else others)
        sightings = self.survey.extremes(narrowed, comparison.left)
        low, high = (self._beside(sightings, upper) for upper in (False, True))
        texts = [
            f"{a} <= {high!r} or {excuse}{where}",
            f"not ({a} < {low!r} and not ({excuse})){where}",
            f"({excuse}) or {a} > {low!r} and not {a} > {high!r}{where}",
        ]
        return self._planted(texts, [*sightings, self.survey.slack(self._parse(texts[-1]))])

    def _trend(self, suffix, quantity=None):
        """A multiple of the feature is taken off the quantity, which puts its least slope beside 0."""
        say = self.say
        quantity, name, rises = quantity or say.quantity(), say.ordered(), say.pick(True, False)
        words = f"{say.pick('', '', 'strictly ')}{'increases' if rises else 'decreases'} with {name}{suffix}"
        probe = self._parse(f"{quantity} {words}")
        sightings = self.survey.steepness(probe, probe.body)
        text = f"{self._tilted(quantity, name, sightings, rises)} {words}"
        claim = self._parse(text)
        pairs = [replace(x, trend=claim.body) for x in sightings[not rises].witnesses]
        return [Planted(text, claim, pairs + [replace(x, other=None, trend=None) for x in pairs])]

    def _tilted(self, quantity, name, sightings, rises):
        """Units rule out a tilt, so the trend stands as it is, unless its least slope is too near to 0."""
        least, most = sightings[not rises].least, abs(sightings[rises].least)
        if not (abs(least) >= self.margin * most or least == 0):
            raise Unplantable
        return quantity

    def _parse(self, text):
        return parse_claim(text, self.spec, "verify")

    def _typical(self, expression):
        say = self.say
        features = {
            f.name: say.pick(*f.levels).label if f.levels else np.float64(say.within(f))
            for f in self.spec.features
        }
        meaning = Meaning(self.spec, Subjects(self.model, FLOATS, features), None)
        with np.errstate(all="ignore"):
            value = float(meaning.value(self._parse(f"{expression} <= 0").body.left))
        return value if abs(value) < 1e100 else 1.0


class WildPlanter(Planter):
    """Every form of the language, mostly a hair from turning true or false."""

    kinds = (*Planter.kinds, *["touching"] * 5, "trend", "plain trend", "plain trend", "for", "point")
    vocabulary = WildPhrases

    def plant(self, kind):
        say = self.say
        where = self._where()
        if kind == "trend" and self.rng.random() < 0.25:
            return self._trend(f" for t in {say.window(' .. ')}{where}", self._in_time())
        if kind not in ("touching", "plain trend"):
            return super().plant(kind)
        text = (say.touching() if kind == "touching" else self._plain_trend()) + where
        claim = self._parse(text)
        pairs = [sighting for trend in trends_of(claim) for sighting in self.survey.steepness(claim, trend)]
        return self._planted([text], [self.survey.slack(claim), *pairs])

    def _plain_trend(self):
        say = self.say
        quantity = say.pick(say.quantity, say.quantity, say.quantity, say.arithmetic, say.moved)()
        way = f"{say.pick('', '', 'strictly ')}{say.pick('increases', 'decreases')} with {say.ordered()}"
        trend = say.pick(way, way, f"independent of {say.pick(*say.numeric, *say.categorical).name}")
        return f"{quantity} {trend}{say.pick('', '', '', f' and {say.prefix}start.value <= 5')}"

    def _in_time(self):
        return self.say.in_time()

    def _moved(self):
        return self.say.moved()

    def _arithmetic(self):
        return self.say.arithmetic()

    def _shift(self, size):
        """Limits inside the extreme are the finer ones: only those can draw a false proof."""
        holds = self.rng.random() < 0.55
        return size * (self.say.pick(*HAIRS, *HAIRS[-3:]) if holds else -self.say.pick(*HAIRS[:-2]))

    def _tilted(self, quantity, name, sightings, rises):
        return f"{quantity} - ({self._beside(sightings, not rises)!r}) * {name}"
