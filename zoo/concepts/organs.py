"""Giving each variable to one concept, and naming a concept, by organ system."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from clinzoo.concepts.sparse import Floats

# While there are more systems than concepts, the next pair here shares one.
_MERGES = (
    ("liver", "blood"),
    ("kidney", "metabolism"),
    ("brain", "background"),
    ("breathing", "infection"),
    ("circulation", "liver"),
    ("circulation", "blood"),
    ("kidney", "circulation"),
    ("brain", "breathing"),
)
_NAMED_SHARE = 0.2


def group_variables(
    signals: Mapping[str, Floats], systems: Mapping[str, str], concepts: int
) -> dict[str, int]:
    """Returns each variable's concept, from 0. There are no more concepts than variables.

    Known organ systems come first. Each further concept is founded by the variable that those
    before it explain least, and a variable of no known system joins the concept most like it.

    Args:
        signals: By variable, what it alone says of each case's logit, with a mean of 0.
        systems: The organ system of each variable that has one.
        concepts: How many concepts.
    """
    strongest = sorted(signals, key=lambda name: -signals[name].var())
    by_system: dict[str | None, list[str]] = {}
    for name in strongest:
        by_system.setdefault(systems.get(name), []).append(name)
    unknown = by_system.pop(None, [])
    groups = [
        [name for system in merged for name in by_system[system]]
        for merged in _merged([*by_system], concepts)
    ]

    def totals() -> Floats:
        sums = [np.sum([signals[name] for name in group], axis=0) for group in groups]
        return np.reshape(sums, (len(groups), len(signals[strongest[0]]))).T

    while len(groups) < min(concepts, len(signals)):
        free = unknown or [name for group in groups for name in group[1:]]
        columns, known = np.transpose([signals[name] for name in free]), totals()
        founder = free[(columns - known @ np.linalg.lstsq(known, columns)[0]).var(axis=0).argmax()]
        next(group for group in (unknown, *groups) if founder in group).remove(founder)
        groups.append([founder])
    sums = totals()
    for name in unknown:
        nearest = np.argmax(signals[name] @ sums / (np.linalg.norm(sums, axis=0) + 1e-9))
        groups[nearest].append(name)
        sums[:, nearest] += signals[name]
    return {name: at for at, group in enumerate(groups) for name in group}


def _merged(systems: list[str | None], concepts: int) -> list[list[str | None]]:
    groups = [[system] for system in sorted(systems, key=str)]
    for pair in _MERGES:
        both = [group for group in groups if set(group) & set(pair)]
        if len(groups) > concepts and len(both) == 2:
            groups = [group for group in groups if group not in both] + [both[0] + both[1]]
    while len(groups) > concepts:
        groups = [groups[0] + groups[1], *groups[2:]]
    return groups


def suggested_names(terms: pd.DataFrame) -> "pd.Series[str]":
    """Returns each row's concept, named after the systems that hold most of its weight."""
    systems = terms["system"].astype("str").fillna(terms["variable"])
    names: dict[object, str] = {}
    for concept, weights in terms["weight"].abs().groupby(terms["concept"], sort=False):
        shares = weights.groupby(systems).sum().nlargest(2) / weights.sum()
        name = " and ".join(shares.index[: max((shares >= _NAMED_SHARE).sum(), 1)])
        names[concept] = f"{name} ({len(names) + 1})" if name in names.values() else name
    return terms["concept"].map(names)
