"""Score many learners on the GPU that holds their answers, so that only sums come down.

Most of a tally depends only on the labels. The host makes that part once for all learners alike.
"""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from pipeline.numerics.arrays import Array, HostArray, library, to_host
from pipeline.numerics.kernels import Kernel
from pipeline.stream import drift_detector
from pipeline.stream.codes import ClassCodes
from pipeline.stream.cuda.device import DeviceRun
from pipeline.stream.prequential import LEAST_PROBABILITY, OWN_COLUMNS, ScoreTally
from pipeline.stream.stream_learner import RowAnswers

KERNEL = Kernel("spans", ["spans"], 32, {})


def including(
    tallies: Sequence[ScoreTally], runs: Sequence[DeviceRun], y: HostArray
) -> list[ScoreTally]:
    """Do as `ScoreTally.including` does, for each tally and its run's answers to these labels."""
    groups, after = defaultdict(list), list(tallies)
    for place, (tally, run) in enumerate(zip(tallies, runs, strict=True)):
        step = run.learner.step
        groups[step.lag, step.window, step.fading, tally.warm_up].append(place)
    for places in groups.values():
        alike = _alike([tallies[place] for place in places], [runs[place] for place in places], y)
        for place, tally in zip(places, alike, strict=True):
            after[place] = tally
    return after


def _alike(
    tallies: Sequence[ScoreTally], runs: Sequence[DeviceRun], y: HostArray
) -> list[ScoreTally]:
    """Tally learners that score the same rows, with the same window and fading."""
    xp, first, fading = library(True), tallies[0], runs[0].learner.step.fading
    blank = RowAnswers(np.zeros(len(y)), np.ones((len(y), len(first.arrived))))
    shared, blank_losses = first.with_losses(y, blank, fading)
    scored = np.flatnonzero(~np.isnan(blank_losses))
    after = [_on_labels_of(shared, tally) for tally in tallies]
    places, truth = xp.asarray(scored), xp.asarray(y[scored])
    guesses, codes = xp.stack([run.guesses.take(places) for run in runs]), runs[0].feed.codes
    if isinstance(codes, ClassCodes):
        guesses = xp.asarray(codes.order).take(guesses.astype("int64"))
        losses = (guesses != truth).astype("float64")
        _add_confusion(after, truth.astype("int64"), guesses)
        _add_log_losses(after, runs, scored)
    else:
        losses = abs(codes.decode(guesses) - truth)
    points = np.arange(first.rows // shared.stride + 1, shared.rows // shared.stride + 1)
    ends = np.append(scored.searchsorted(points * shared.stride - first.rows), len(scored))
    sums, rings = _running_sums(tallies, losses, ends, fading)
    for tally, own, ring in zip(after, sums, rings, strict=True):
        tally.points[points - 1, :, OWN_COLUMNS], tally.sums[:, OWN_COLUMNS] = own[:-1], own[-1]
        tally.window[:, OWN_COLUMNS] = np.column_stack([ring, ring**2])
    detectors = [tally.drifts for tally in after]
    drift_detector.watch(detectors, first.rows + scored, losses, classify=first.classify)
    return after


def _on_labels_of(shared: ScoreTally, own: ScoreTally) -> ScoreTally:
    """Copy the tally that has seen the new labels, with a learner's own sums from before them."""
    points, thinning = shared.points.copy(), shared.stride // own.stride
    kept = own.points[thinning - 1 :: thinning, :, OWN_COLUMNS]
    points[: len(kept), :, OWN_COLUMNS] = kept
    return replace(
        shared,
        confusion=own.confusion.copy(),
        extra=(own if own.classify else shared).extra.copy(),
        sums=shared.sums.copy(),
        window=shared.window.copy(),
        points=points,
        drifts=copy(own.drifts),
    )


def _add_confusion(tallies: Sequence[ScoreTally], truth: Array, guesses: Array) -> None:
    """Count the pairs of true classes (rows,) and guessed ones (learners, rows)."""
    xp, count, classes = library(True), len(tallies), len(tallies[0].confusion)
    cells = (xp.arange(count)[:, None] * classes + truth) * classes + guesses
    counts = to_host(xp.bincount(cells.reshape(-1), minlength=count * classes**2))
    for tally, own in zip(tallies, counts.reshape(count, classes, classes), strict=True):
        tally.confusion += own


def _add_log_losses(
    tallies: Sequence[ScoreTally], runs: Sequence[DeviceRun], rows: HostArray
) -> None:
    xp, feed = library(True), runs[0].feed
    codes = feed.labels[feed.origin + feed.rows.start + rows].astype(np.int64)
    places = xp.asarray(rows * len(tallies[0].confusion) + codes)
    shares = xp.stack([run.shares.take(places) for run in runs])
    logs = to_host(xp.log(xp.maximum(shares, LEAST_PROBABILITY)).sum(axis=1))
    for tally, own in zip(tallies, logs, strict=True):
        tally.extra[0] -= own


def _running_sums(
    tallies: Sequence[ScoreTally], losses: Array, ends: HostArray, fading: float
) -> tuple[HostArray, HostArray]:
    """Give each learner's own `sums` after so many of its new losses, and then its window's ring.

    Their shapes are (learners, ends, 3, 2) and (learners, window).
    """
    xp, size, scored = library(True), len(tallies[0].window), tallies[0].scored
    rings = np.stack([tally.window[:, OWN_COLUMNS.start] for tally in tallies])
    values = xp.concatenate([xp.asarray(np.roll(rings, -scored, axis=1)), losses], axis=1)
    stops, since = size + ends, size + np.append(0, ends[:-1])
    starts, fadings = np.column_stack([since, ends, since]), np.tile([1, 1, fading], len(ends))
    sums = _faded_sums(values, starts.ravel(), stops.repeat(3), fadings.astype(float))
    sums = sums.reshape(len(tallies), len(ends), 3, 2)
    before = np.stack([tally.sums[:, OWN_COLUMNS] for tally in tallies])
    for end, rows in enumerate(stops - since):
        sums[:, end] += np.array([[1], [0], [fading**rows]]) * before
        before = sums[:, end]
    return sums, np.roll(to_host(values[:, -size:]), scored + ends[-1], axis=1)


def _faded_sums(
    values: Array, starts: HostArray, stops: HostArray, fadings: HostArray
) -> HostArray:
    xp, (rows, columns), count = library(True), values.shape, len(starts)
    sums, given = xp.empty((rows, count, 2)), map(xp.asarray, (starts, stops, fadings))
    values = xp.ascontiguousarray(values)
    KERNEL.launch("float64", (count, rows), values, columns, count, *given, sums)
    return to_host(sums)
