"""A simulated cohort with three planted concepts, under names that say nothing."""

import numpy as np
from scipy.special import expit

from clinzoo.datasets.cohort import Cohort, Origin

STEPS, VARIABLES, CONCEPTS, MEMBERS = 12, 16, 3, 3
_MEMORY, _MEASURED = 0.7, 0.6
_WINDOWS = (4, 6, 12)


def simulate(stays: int, seed: int) -> tuple[Cohort, list[set[str]]]:
    """Returns a cohort and each concept's variables. The seed draws those, and their weights, too.

    The variables are independent, so only the outcome shows which of them belong together. Each
    concept is a sigmoid of the means of three, and the other seven variables are noise.
    """
    random = np.random.default_rng(seed)
    state = random.standard_normal((stays, STEPS, VARIABLES))
    for step in range(1, STEPS):
        state[:, step] = _MEMORY * state[:, step - 1] + np.sqrt(1 - _MEMORY**2) * state[:, step]
    is_measured = random.random(state.shape) < _MEASURED
    members = random.permutation(VARIABLES)[: CONCEPTS * MEMBERS].reshape(CONCEPTS, MEMBERS)

    def term(variable: int) -> np.ndarray:
        window = slice(-random.choice(_WINDOWS), None)
        seen = is_measured[:, window, variable]
        mean = (state[:, window, variable] * seen).sum(axis=1) / np.maximum(seen.sum(axis=1), 1)
        return random.choice([-1, 1]) * random.uniform(0.8, 1.6) * mean / mean.std()

    concepts = [expit(sum(map(term, own))) for own in members]
    names = [f"x{number:02}" for number in range(1, VARIABLES + 1)]
    cohort = Cohort(
        ids=np.arange(stays).astype(str),
        series=np.where(is_measured, state, np.nan),
        label=random.random(stays) < expit(4.5 * sum(concepts) - 9),
        variables=names,
        origin=Origin(source="planted concepts", simulated=True),
    )
    return cohort, [{names[at] for at in own} for own in members]
