"""One spec that uses every construct, in both forms."""

TEXT = r"""
language 1
model study   # a comment
context "One oral dose."; question "Is the trough safe?"; risk "Low"
data "C:\data\visits.csv" {
  subject ID, `Visit no`
  time T - first(T) [h]
  keep (DTYPE is missing or DTYPE != "COPY") and CMT in {1, 2} and DV is not missing
  dose amt where evid != 0
  holdout External where Study = 5
  holdout Later "other.csv"
  wide DV from "c{time}"
  separator "\t"; decimal ","; encoding "cp1252"; header 3; sheet "PK"; missing "-99", "ND"
}
valid for t in 0..2 [d]
feature Dose [mg] in 1e-3 .. 10 from first(amt where evid != 0) else drop
feature Weight [kg] in 45 .. 110 from max(round(WT), 0) else 70
feature Base [mg/L] in 0 .. 20
feature Sex in {"male" = 1, "female" = 0} else "male"
feature Site in {"no", "01"}
feature Arm in {1, 2.5}
feature Age
let PerKg = Dose / Weight
assume PerKg <= 0.2 [mg/kg]
output conc [ng/mL] from DV where dvid = "cp" {
  shape rise then decay
      | (-+h)
  start = Base
  error combined
  censored below 0.5 where MDV = 1
}
output effect [%]
require conc.peak before t = 20 [min]
verify "Typical trough": conc.value(12 [h]) in 5 .. 15
    where Dose in 4 .. 6 and Sex = 0
require conc.auc(0, inf) strictly increases with Dose and effect.asymptote independent of Sex
verify above: conc.value(t) >= 0.1 * Base for t in 0 .. 90 [min]
verify at(conc.peak(2).value, Dose = 2 * Dose, Site = "no") <= 50 where conc.shape is rise then decay
prefer effect.time_above(20%, 0, inf) <= 30 strength 0.1
expect conc.coverage(90%) >= 85% by Sex on External where TIME >= 8 and Arm = 1
fit { seed 3; folds 0; link additive; vary by Sex, Site; depth 2; min_leaf 5; min_gain 0.01; motif_cost 0.5 }
"""

YAML = r"""
language: 1
model: study
context: One oral dose.
question: Is the trough safe?
risk: Low
data:
  path: C:\data\visits.csv
  subject: [ID, Visit no]
  time: T - first(T)
  time_unit: h
  keep: (DTYPE is missing or DTYPE != "COPY") and CMT in {1, 2} and DV is not missing
  dose: {amount: amt, where: evid != 0}
  holdouts: {External: {where: Study = 5}, Later: {path: other.csv}}
  wide: {DV: "c{time}"}
  separator: "\t"
  decimal: ","
  encoding: cp1252
  header: 3
  sheet: PK
  missing: [-99, ND]
valid_for: [0, 48]
features:
  Dose: {unit: mg, range: [1e-3, 10], from: first(amt where evid != 0), else: drop}
  Weight: {unit: kg, range: [45, 110], from: "max(round(WT), 0)", else: 70}
  Base: {unit: mg/L, range: [0, 20]}
  Sex: {levels: {male: 1, female: 0}, else: male}
  Site: {levels: [no, 01]}
  Arm: {levels: [1, 2.50]}
  Age:
let: {PerKg: Dose / Weight}
assume: PerKg <= 0.2 [mg/kg]
outputs:
  conc:
    unit: ng/mL
    from: DV
    where: dvid = "cp"
    shape: rise then decay | (-+h)
    start: Base
    error: combined
    censored: {below: 0.5, where: MDV = 1}
  effect: {unit: "%"}
claims:
  - require: conc.peak before t = 20 [min]
  - verify:
      Typical trough: conc.value(12 [h]) in 5 .. 15 where Dose in 4 .. 6 and Sex = "female"
require:
  - conc.auc(0, inf) strictly increases with Dose and effect.asymptote independent of Sex
verify:
  - above: conc.value(t) >= 0.1 * Base for t in 0 .. 90 [min]
  - at(conc.peak(2).value, Dose = 2 * Dose, Site = "no") <= 50
      where conc.shape is rise then decay
prefer: effect.time_above(20%, 0, inf) <= 30 strength 0.1
expect:
  - conc.coverage(90%) >= 85% by Sex on External where TIME >= 8 and Arm = 1
fit: {seed: 3, folds: 0, link: additive, vary_by: [Sex, Site], depth: 2, min_leaf: 5, min_gain: 0.01,
      motif_cost: 0.5}
"""

HEADER = """
time [h]
feature Dose [mg] in 1 .. 10
feature Weight [kg] in 45 .. 110
feature Mouse [g] in 10 .. 40
feature Base [mg/L] in 0 .. 20
feature Tau [min] in 1 .. 600
feature Pct [%] in 0 .. 100
feature Age
feature Sex in {"M" = 1, "F" = 0}
feature Arm [mg] in {100, 200}
output conc [ng/mL]
"""
