"""Batch intrinsic plasticity gives each sigmoid neuron an exponential distribution of outputs."""

from collections.abc import Iterator

from pipeline.numerics.arrays import Array, namespace

MEAN_RANGE = (0.05, 1.0)
# Keeps the logit of a target finite.
_CLIP = 0.001
# Neurons adapted at once, so that memory does not grow with the layer.
_GROUP = 128


def adapt(rows: Array, weights: Array, means: Array) -> tuple[Array, Array]:
    """Find each neuron's slope a and bias b, minimising ‖a · sort(rows @ w) + b - logit(goal)‖².

    rows: n × inputs; weights: inputs × neurons; means and both results: one for each neuron.
    """
    xp = namespace(rows)
    slope, bias = xp.empty(len(means)), xp.empty(len(means))
    for group, drive, centre in _sorted_drives(rows, weights):
        goal = _goals(means[group], len(rows))
        slope[group] = _slope((drive * goal).mean(axis=1), drive)
        bias[group] = goal.mean(axis=1) - slope[group] * centre
    return slope, bias


def adapt_to_each(rows: Array, weights: Array, means: Array) -> tuple[Array, Array]:
    """Do as `adapt` does under each of `means`, from one sort. Results are means × neurons."""
    xp, goal = namespace(rows), _goals(means, len(rows))
    slope, bias = (xp.empty((len(means), weights.shape[1])) for _ in range(2))
    for group, drive, centre in _sorted_drives(rows, weights):
        slope[:, group] = _slope(goal @ drive.T / len(rows), drive)
        bias[:, group] = goal.mean(axis=1)[:, None] - slope[:, group] * centre
    return slope, bias


def _goals(means: Array, count: int) -> Array:
    """Give for each mean the logits of `count` even quantiles of its exponential, cut to (0, 1).

    They stand for the sorted random draws of the original method, without their sampling noise.
    """
    xp = namespace(means)
    levels = (xp.arange(count) + 0.5) / count
    quantiles = -means[:, None] * xp.log1p(levels * xp.expm1(-1 / means[:, None]))
    quantiles = xp.clip(quantiles, _CLIP, 1 - _CLIP)
    return xp.log(quantiles / (1 - quantiles))


def _sorted_drives(rows: Array, weights: Array) -> Iterator[tuple[slice, Array, Array]]:
    """Yield for each group of neurons their sorted drives less the mean, and that mean."""
    for start in range(0, weights.shape[1], _GROUP):
        group = slice(start, start + _GROUP)
        drive = namespace(rows).sort(weights[:, group].T @ rows.T, axis=1)
        centre = drive.mean(axis=1)
        yield group, drive - centre[:, None], centre


def _slope(covariance: Array, drive: Array) -> Array:
    """Fit the slopes. A neuron whose inputs are too rare to vary here keeps its unit slope."""
    xp, spread = namespace(drive), (drive * drive).mean(axis=1)
    varies = spread > 1e-12
    return xp.where(varies, covariance / xp.where(varies, spread, 1), 1)
