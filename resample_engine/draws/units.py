"""What is drawn: rows or whole clusters, arranged in strata."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import stable_order
from ..caching import cached_property
from ..data.columns import Labels, codes_of
from ..data.source import Chunk, Source
from ..errors import InputError
from ..kernels.sums import labelled_sums
from ..kernels.weights import block_table


@dataclass(frozen=True, eq=False)
class Units:
    """The units at hand, which may be a run of rows from larger data.

    Kernels see units sorted by stratum, and in their own order within one.

    Attributes
    ----------
    sizes
        The number of units in each stratum of the whole data.
    strata
        The stratum of each unit at hand, if there are several.
    clusters
        The unit of each row, if units are clusters.
    before
        How many of each stratum's units come before those at hand, and `held` how many are at hand.
    stratified
        Whether the strata are those of a sampling design, and not merely the compared samples.
    groups
        The compared group of each stratum, if the units are rows and there are groups.
    mixes_domains
        Whether the sizes of a composed statistic's domains vary between resamples.
    by_domain
        If so, and if each unit lies in one domain: the same units, with a stratum for each domain
        within each of these strata. Its `groups` are the domains, and its `parents` these strata.
    merged
        How many of the design's strata had a single unit, and were merged with others.
    """

    sizes: np.ndarray
    strata: np.ndarray | None = None
    clusters: Labels | None = None
    before: np.ndarray | None = None
    held: np.ndarray | None = None
    stratified: bool = False
    groups: np.ndarray | None = None
    merged: int = 0
    mixes_domains: bool = False
    by_domain: Units | None = None
    parents: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        n: int,
        strata: np.ndarray | None = None,
        clusters: Labels | None = None,
        counts: np.ndarray | None = None,
    ) -> Units:
        """All `n` rows or their clusters, given each row's stratum as a code.

        With `counts`, each entry of `strata` and `clusters` stands for that many rows.
        """
        if clusters is not None and strata is not None:
            strata = clusters.shared(strata)
            if strata is None:
                raise InputError(
                    "Some group has rows in several strata, but each group must lie within one. "
                    "If the groups are numbered afresh in each stratum, give groups= both "
                    "columns, as in ['stratum', 'group']. If they do span strata, keep groups= "
                    "and leave out strata=."
                )
        if strata is None:
            return cls(np.array([n if clusters is None else clusters.count]), None, clusters)
        sizes = np.bincount(strata, counts if clusters is None else None)
        return cls(sizes.astype(np.int64), strata, clusters)

    def as_design(self, samples: np.ndarray | None) -> Units:
        """These units as a stratified sample, given the compared sample of each row.

        A stratum of one unit shows no variance, so such strata are collapsed, as in surveys: those
        of a sample become one stratum, and if there is only one it joins its neighbour. That counts
        the differences between them as error, which errs on the safe side.
        """
        assert self.strata is not None
        lone = self.sizes == 1
        if not lone.any():
            return replace(self, stratified=True)
        owners = np.zeros(len(lone), np.int64)
        if samples is not None:
            owners[self.on_rows(self.strata)] = samples
        targets = np.arange(len(lone))
        for owner in np.unique(owners[lone]):
            own = np.flatnonzero(owners == owner)
            joined = own[lone[own]]
            if len(joined) == 1:
                joined = own[max(own.searchsorted(joined[0]) - 1, 0) :][:2]
            targets[joined] = joined[0]
        codes = np.unique(targets, return_inverse=True)[1]
        sizes = np.bincount(codes, self.sizes).astype(np.int64)
        merged = int(lone.sum() - (sizes == 1).sum())
        return Units(sizes, codes[self.strata], self.clusters, stratified=True, merged=merged)

    @property
    def kind(self) -> str:
        """What messages call a unit."""
        return "row" if self.clusters is None else "group"

    def stratum_codes(self, n: int) -> np.ndarray:
        """Return `strata`, or `n` zeros if there is only one stratum."""
        return np.zeros(n, np.int64) if self.strata is None else self.strata

    @property
    def notes(self) -> list[str]:
        """What the reader should know about strata of one unit."""
        if not self.merged:
            return []
        strata = "One stratum has" if self.merged == 1 else f"{self.merged:,} strata have"
        return [
            f"{strata} a single {self.kind}, in all or in one of the compared samples, and so no "
            "variance. Such strata are merged with each other or with a neighbour, which may make "
            "the standard error somewhat too large."
        ]

    @cached_property
    def count(self) -> int:
        """The number of units at hand."""
        return int((self.sizes if self.held is None else self.held).sum())

    @cached_property
    def bounds(self) -> np.ndarray:
        """Where each stratum starts in sorted order, and then the end."""
        bounds = np.zeros(len(self.sizes) + 1, np.int64)
        np.cumsum(self.sizes, out=bounds[1:])
        return bounds

    @cached_property
    def order(self) -> np.ndarray | None:
        """The units sorted by stratum, or None if they already are."""
        if self.strata is None or (self.strata[1:] >= self.strata[:-1]).all():
            return None
        return stable_order(self.strata, len(self.sizes))

    @property
    def segments(self) -> np.ndarray | None:
        """The codes that a chunk of rows must count to find its place among the units."""
        return self.strata if self.clusters is None else None

    def making_up(self, start: int, stop: int) -> np.ndarray:
        """For each of those units, the weights by which the rest of its stratum makes up for it."""
        own = np.asarray(self.strata)[start:stop, None]
        return 1 + (self.strata == own) / np.maximum(self.sizes[own] - 1, 1)

    def within(self, chunk: Chunk) -> Units:
        """The rows of a chunk that was read by `segments`, as a run of these units."""
        return replace(self, strata=chunk.segments, before=chunk.before, held=chunk.held)

    def blocks(self, runs: Units | None = None) -> np.ndarray:
        """The table of blocks that the kernels take, cut at the ends of any `runs` by domain."""
        runs = runs or self
        zeros = np.zeros(len(runs.sizes), np.int64)
        before, strata = zeros if runs.before is None else runs.before, runs.parents
        if strata is None:
            strata = np.arange(len(self.sizes))
        else:
            before = before + runs.bounds[:-1] - self.bounds[strata]
        held = runs.sizes if runs.held is None else runs.held
        slots = zeros if runs.groups is None else runs.groups
        return block_table(self.sizes, strata, before, held, slots)

    def in_domains(self, domains: Labels, counts: np.ndarray | None) -> Units:
        """These units, given the domain of each row, or of each cell of `counts` rows."""
        own = domains.codes if self.clusters is None else self.clusters.shared(domains.codes)
        if own is None:
            return replace(self, mixes_domains=True)
        codes = np.asarray(crossed(self.strata, own))
        sizes = np.bincount(codes, counts if self.clusters is None else None).astype(np.int64)
        groups, parents = np.zeros((2, len(sizes)), np.int64)
        groups[codes], parents[codes] = own, 0 if self.strata is None else self.strata
        if self.clusters is None and len(sizes) == len(self.sizes):
            return replace(self, groups=groups)
        runs = Units(sizes, codes, self.clusters, groups=groups, parents=parents)
        return replace(self, mixes_domains=True, by_domain=runs)

    def add_up(self, features: np.ndarray) -> np.ndarray:
        """Each unit's sums of its rows' features."""
        if self.clusters is None:
            return features
        return labelled_sums(features, self.clusters.codes, self.count)

    def centred(self, values: np.ndarray) -> np.ndarray:
        """The units' values, or rows of values, less the mean of their stratum."""
        strata = self.stratum_codes(len(values))
        rows = np.ascontiguousarray(values.reshape(len(values), -1))
        means = labelled_sums(rows, strata, len(self.sizes)) / self.sizes[:, None]
        return values - means[strata].reshape(values.shape)

    def sorted(self, values: np.ndarray) -> np.ndarray:
        """One entry for each unit, in the kernels' order."""
        return values if self.order is None else values.take(self.order, axis=0)

    def unsorted(self, tile: np.ndarray) -> np.ndarray:
        """Replicates × units from the kernels' order to the units' own."""
        return tile if self.order is None else tile.take(self._places, axis=1)

    def on_rows(self, tile: np.ndarray) -> np.ndarray:
        """Replicates × units spread over each unit's rows."""
        return tile if self.clusters is None else tile.take(self.clusters.codes, axis=-1)

    def rows_of(self, units: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows of the listed units in turn, and for clusters each row's place in the list."""
        if self.clusters is None:
            return units, None
        members, starts, sizes = self._members
        copies = np.arange(len(units)).repeat(sizes[units])
        return members[starts[units][copies] + ranks_within(sizes[units])], copies

    @cached_property
    def _places(self) -> np.ndarray:
        return inverse(np.asarray(self.order))

    @cached_property
    def _members(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        assert self.clusters is not None
        sizes = self.clusters.sizes
        return stable_order(self.clusters.codes, self.count), np.cumsum(sizes) - sizes, sizes


def units_of(source: Source) -> Units:
    """What a bootstrap draws. Compared groups keep their sizes, unless clusters cut across them."""
    clusters = source.clusters or source.pairs
    groups, strata = codes_of(source.by), codes_of(source.strata)
    nested = groups is not None and (clusters is None or clusters.shared(groups) is not None)
    units = Units.of(
        source.n, crossed(groups, strata) if nested else strata, clusters, source.counts
    )
    if units.sizes.max() < 2:
        where = "" if len(units.sizes) == 1 else " in some stratum or sample"
        raise InputError(
            f"There is nothing to resample. At least 2 {units.kind}s are needed{where}."
        )
    if source.strata is not None and source.strata.count > 1:
        units = units.as_design(groups if nested else None)
    if source.request.splitters and source.domains is not None:
        return units.in_domains(source.domains, source.counts)
    if groups is None or clusters is not None:
        return units
    of_strata = np.empty(len(units.sizes), np.int64)
    of_strata[units.strata] = groups
    return replace(units, groups=of_strata)


def crossed(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """Return the codes of `Labels.crossing`, for two sets of codes of which either may be None."""
    if first is None or second is None:
        return second if first is None else first
    return Labels.crossing([Labels(c, range(c.max() + 1)) for c in (first, second)]).codes


def inverse(order: np.ndarray) -> np.ndarray:
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    return places


def ranks_within(sizes: np.ndarray) -> np.ndarray:
    """0, 1, ... within each of consecutive runs of the given sizes."""
    return np.arange(sizes.sum()) - (np.cumsum(sizes) - sizes).repeat(sizes)
