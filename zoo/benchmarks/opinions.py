"""DUP beside UVC, and UVC's bias beside its formula."""

import time
from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from clinzoo.benchmarks.deferral import scores
from clinzoo.benchmarks.spread import with_spread
from clinzoo.datasets.cohort import Cohort
from clinzoo.datasets.progress import log
from clinzoo.datasets.sources.gaussians import Mixture
from clinzoo.settings import Settings


def compare_opinions(
    read: Callable[[int], tuple[Cohort, Cohort | None]],
    settings: Settings,
    repeats: int,
    encoder: str | None = None,
) -> pd.DataFrame:
    """Returns both methods' figures over seeds. `read` gives a seed's data: a draw of its own.

    "gap" is to the method's oracle in the same draw, and "caught" is at 20 % second opinions.
    """
    rows = []
    for seed in range(settings.seed, settings.seed + repeats):
        data, test = read(seed)
        for model in ("uvc", "dup"):
            variant = settings.variant.replace("r", "") if model == "uvc" else settings.variant
            own = replace(settings, seed=seed, variant=variant or "e2e")  # type: ignore[arg-type]
            start = time.perf_counter()
            found = scores(model, data, test, own, encoder)
            figures = found["test"]
            oracle = figures.get("oracles", {}).get(model, {}).get("auroc")
            rows.append(
                {
                    "model": model,
                    "validation": found["validation"]["auroc"],
                    "AUROC": figures["auroc"],
                    "oracle": oracle,
                    "gap": oracle and figures["auroc"] - oracle,
                    "caught": figures["caught"]["caught"][2],
                    "bias": figures.get("bias"),
                    "formula": _formula(data, settings.measure) if model == "uvc" else None,
                    "seconds": time.perf_counter() - start,
                }
            )
            log.info("Seed %d: %s", seed, rows[-1])
    table = pd.DataFrame(rows).dropna(axis=1, how="all")
    return with_spread(table, dict.fromkeys(table.columns[1:], 3) | {"seconds": 0})


def _formula(data: Cohort, measure: str) -> float | None:
    options = data.origin.options
    if "mixture" not in options or measure == "entropy":
        return None
    mixture = Mixture.drawn(options["mixture"], options["draw"])
    return mixture.uvc_bias(data.static[data.split == "test"], measure)
