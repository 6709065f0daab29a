"""Which examples set a class's threshold: its own, its group's, or everyone's.

Each class has a ladder of pools, narrowest first, and uses the first one that is large enough. Marginal
and class-conditional calibration are ladders of one rung. Dynamically grouped conformal prediction (DGCP)
climbs from the class through its groups in a taxonomy to all classes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple, Self, get_args

import numpy as np

from coverwatch.conformal.split import conformal_quantile, enough_stays
from coverwatch.schema.arrays import Floats, Ints
from coverwatch.schema.messages import Guarantee

Method = Literal["marginal", "class", "dgcp"]


class Pool(NamedTuple):
    guarantee: Guarantee
    name: str


EVERYONE = Pool("marginal", "")


def weakest(guarantees: Iterable[Guarantee]) -> Guarantee:
    return max(set(guarantees), key=get_args(Guarantee).index)


class Pooling:
    """``taxonomy`` gives each class's groups, narrowest first. ``m`` is the stays that a class needs in DGCP.

    >>> pooling = Pooling(["I01", "I02"], "dgcp", alpha=0.1, taxonomy={"I01": ["heart"], "I02": ["heart"]})
    >>> stays = {"I01": 40, "I02": 3, "heart": 43}
    >>> [pooling.choose(k, lambda pool: stays[pool.name]).name for k in (0, 1)]
    ['I01', 'heart']
    """

    _guards_rare = False

    def __init__(
        self,
        classes: Sequence[str],
        method: Method | Literal["dgcp_paper"],
        alpha: float,
        taxonomy: Mapping[str, Sequence[str]] | None = None,
        m: int = 10,
    ) -> None:
        ladders = [_ladder(name, method, (taxonomy or {}).get(name, ())) for name in classes]
        self._arrange(ladders, alpha, {"class": m} if method.startswith("dgcp") else {})
        self._guards_rare = method == "dgcp"

    @classmethod
    def of_ladders(cls, ladders: Sequence[tuple[Pool, ...]], alpha: float, m: int = 0) -> Self:
        """Here every pool needs ``m`` stays."""
        pooling = cls.__new__(cls)
        pooling._arrange(ladders, alpha, dict.fromkeys(get_args(Guarantee), m))
        return pooling

    def narrowest(self, m: int) -> Self:
        """Each class with its first pool alone, which is all that a subgroup has."""
        return self.of_ladders([ladder[:1] for ladder in self.ladders], self.alpha, m)

    def _arrange(
        self, ladders: Sequence[tuple[Pool, ...]], alpha: float, least: dict[Guarantee, int]
    ) -> None:
        self.alpha = alpha
        self.ladders = ladders
        self._least = least
        self.members: dict[Pool, list[int]] = defaultdict(list)
        for k, ladder in enumerate(self.ladders):
            for pool in ladder:
                self.members[pool].append(k)

    def choose(self, k: int, stays_in: Callable[[Pool], int]) -> Pool | None:
        """The pool of class ``k``. With none, the class is always included."""
        for pool in self.ladders[k]:
            stays = stays_in(pool)
            if enough_stays(stays, self.alpha) and stays >= self._least.get(pool.guarantee, 0):
                return pool
        return None

    def thresholds(self, scores: Floats, classes: Ints, stays: Ints) -> tuple[Floats, list[Guarantee]]:
        """Each class's threshold and guarantee, from the true class's score in each calibration example."""
        rows = self.rows(classes)
        independent = bool((stays[1:] > stays[:-1]).all())

        @cache
        def stays_in(pool: Pool) -> int:
            return len(rows[pool] if independent else np.unique(stays[rows[pool]]))

        pools = [self.choose(k, stays_in) for k in range(len(self.ladders))]
        values = {p: conformal_quantile(scores[rows[p]], self.alpha, stays_in(p)) for p in set(pools) if p}
        for pool in values if self._guards_rare else ():
            # A group's common classes set most of its threshold and then use their own. So the threshold
            # is raised, where their stays suffice to tell, until it also covers the classes that do use it.
            users = [k for k in self.members[pool] if pools[k] == pool]
            if len(users) < len(self.members[pool]):
                own = rows[pool][np.isin(classes[rows[pool]], users)]
                if enough_stays(count := len(np.unique(stays[own])), self.alpha):
                    values[pool] = max(values[pool], conformal_quantile(scores[own], self.alpha, count))
        return (
            np.array([values[pool] if pool else np.inf for pool in pools]),
            [pool.guarantee if pool else "too_few_labels" for pool in pools],
        )

    def rows(self, classes: Ints) -> dict[Pool, Ints]:
        """The positions of each pool's examples, in order."""
        count = len(self.ladders)
        if all(len(ks) == count for ks in self.members.values()):
            return dict.fromkeys(self.members, np.arange(len(classes)))
        order = np.argsort(classes.astype(np.int16), kind="stable")  # Sixteen bits get a radix sort.
        bounds = [0, *np.bincount(classes, minlength=count).cumsum().tolist()]
        of_class = [order[start:end] for start, end in pairwise(bounds)]
        return {
            pool: np.sort(np.concatenate([of_class[k] for k in ks])) if ks[1:] else of_class[ks[0]]
            for pool, ks in self.members.items()
        }


def stays_by_class(classes: Ints, stays: Ints, count: int) -> Ints:
    """How many stays have an example of each class."""
    return np.bincount(np.unique(stays.astype(np.int64) * count + classes) % count, minlength=count)


def _ladder(name: str, method: str, groups: Sequence[str]) -> tuple[Pool, ...]:
    if not method.startswith("dgcp"):
        return (EVERYONE,) if method == "marginal" else (Pool("class", name),)
    # A group is named with its parents, since two branches may both have an "other".
    paths = (" < ".join(groups[depth:]) for depth in range(len(groups)))
    return (Pool("class", name), *(Pool("group", path) for path in paths), EVERYONE)
