"""Prints treated_tumours.csv: the solution of two known equations, with 2% noise."""

import numpy as np

random = np.random.default_rng(0)
days = np.arange(21)
print("mouse,day,drug,volume")
for mouse, (dose, size) in enumerate([(2, 120), (4, 200), (7, 160)], 1):
    drug = dose * np.exp(-0.3 * days)
    volume = size * np.exp(0.1 * days - 0.06 * (dose - drug) / 0.3)
    noisy = np.column_stack([drug, volume]) * random.normal(1, 0.02, (len(days), 2))
    for day, row in zip(days, noisy, strict=True):
        print(mouse, day, *(f"{value:.4g}" for value in row), sep=",")
