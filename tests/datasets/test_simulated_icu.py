import numpy as np

from clinzoo import load_data


def test_it_has_the_papers_inputs_and_informative_missingness():
    cohort = load_data("simulated-icu")
    assert (len(cohort.variables), len(cohort.static_names), cohort.origin.simulated) == (
        28,
        8,
        True,
    )
    assert 0.1 < cohort.label.mean() < 0.3
    assert abs(np.nanmedian(cohort.series[..., cohort.variables.index("temp")]) - 37) < 0.2
    counts = (~np.isnan(cohort.series)).sum(axis=(1, 2))
    assert counts[cohort.label == 1].mean() > counts[cohort.label == 0].mean() + 2
