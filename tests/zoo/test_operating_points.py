import numpy as np
import pytest

from clinzoo import InputError
from clinzoo.evaluation.operating_points import Cases, budget_limit, choose_limits
from clinzoo.settings import Settings


def draw(random, cases):
    """The doubt is uniform up to 0.5, and true: under a limit u, the error is u / 2."""
    doubt = random.uniform(0, 0.5, cases)
    return Cases(
        random.normal(size=cases) - 2, doubt, random.random(cases) < doubt, np.arange(cases)
    )


@pytest.mark.parametrize("cases", [3, 20, 500])
def test_the_budget_holds_on_fresh_data(cases):
    random = np.random.default_rng(0)
    shares = [1 - min(budget_limit(random.random(cases), 0.2), 1) for _ in range(4000)]
    assert 0.2 - 1 / (cases + 1) - 0.005 < np.mean(shares) < 0.203


def test_ties_never_break_the_budget():
    assert np.mean((logits := np.repeat([3.0, 0.0], 50)) > budget_limit(logits, 0.2)) == 0


def test_the_guarantee_fails_rarely_and_keeps_a_useful_share():
    random, settings = np.random.default_rng(0), Settings(max_error=0.1, confidence=0.9)
    limits = np.array(
        [
            choose_limits(draw(random, 4000), draw(random, 500).doubt, 0.0, settings)[1]
            for _ in range(300)
        ]
    )
    assert np.mean(limits / 2 > 0.1) <= 0.1
    assert np.mean(limits / 0.5) > 0.25  # of the 0.4 that knowing the truth would keep


def test_copies_of_a_patient_add_no_evidence():
    random = np.random.default_rng(0)
    few = draw(random, 30)._replace(wrong=np.zeros(30, bool))
    copies = Cases(*(np.repeat(array, 100) for array in few))
    settings = Settings(max_error=0.05)
    assert (
        choose_limits(copies._replace(patients=np.arange(3000)), few.doubt, 0.0, settings)[1] == 1
    )
    with pytest.raises(InputError, match=r"No threshold can guarantee.*30 calibration patients"):
        choose_limits(copies, few.doubt, 0.0, settings)


def test_a_guarantee_beyond_the_budget_is_refused():
    cases = draw(np.random.default_rng(0), 4000)
    with pytest.raises(InputError, match=r"within --budget 0.2: it takes deferring \d+%"):
        choose_limits(cases, cases.doubt, 0.0, Settings(max_error=0.1, budget=0.2))
