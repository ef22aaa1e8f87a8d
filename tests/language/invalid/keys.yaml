data: {path: d.csv, subjet: ID, time: T}
features:
  Dose: {range: 1 .. 10}
  Age: {}
  Age: {}
outputs:
  y: {shape: rise}
verify:
  - "peak.time < Aje"
  - late: >
      peak.time < 3
      and valu(1) > 0
  - Dose > 0
