"""Naive float64 versions of the methods. They share no code with the package."""

import math

import numpy as np


def table(rows, inputs=4, classes=None, seed=0):
    """Inputs on very different scales, and a noisy nonlinear target."""
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((rows, inputs))
    y = np.sin(2 * z[:, 0]) + z[:, -1] * z[:, inputs // 2] + 0.2 * rng.standard_normal(rows)
    x = z * 10.0 ** np.arange(inputs) + 1000
    if classes:
        return x, np.digitize(y, np.quantile(y, np.linspace(0, 1, classes + 1)[1:-1]))
    return x, 50 + 7 * y


def neurons(z, weights, bias, activation, gamma):
    if activation == "rbf":
        centres = weights.T / (2 * gamma)
        return np.exp(-gamma * ((z[:, None] - centres) ** 2).sum(axis=2))
    drive = z @ weights + bias
    if activation == "incremental_relu":
        return np.maximum(drive, drive.cumsum(axis=0) / np.arange(1, len(z) + 1)[:, None])
    if activation == "tanh":
        return 1 - 2 * np.exp(-np.logaddexp(0, 2 * drive))
    if activation == "cos":
        return np.exp(1j * drive).real
    return np.maximum(drive, 0) if activation == "relu" else np.exp(-np.logaddexp(0, -drive))


def hidden(step, x):
    """[neurons | standardised inputs], from a stored step."""
    step = step["model/dense"]
    if "input_reach" in step:
        beyond = np.maximum(step["input_min"].values - x, x - step["input_max"].values)
        x = np.where(beyond > step["input_reach"].values, step["input_mean"].values, x)
    z = np.clip(x, step["input_min"].values, step["input_max"].values)
    z = (z - step["input_mean"].values) / step["input_scale"].values
    if "bend_width" in step:
        u = (z - step["bend_centre"].values) / step["bend_width"].values
        z = np.sign(u) * np.log(abs(u) + np.sqrt(u**2 + 1)) - step["bend_mean"].values
    if "input_gain" in step:
        z = z * step["input_gain"].values
    layer = step["weights"].values, step["bias"].values, step.attrs["activation"]
    return np.hstack([neurons(z, *layer, step.attrs["gamma"]), z])


def stored_beta(step):
    return np.vstack([step["model/dense/beta"].values, step["model/dense/linear_beta"].values])


def stored_intercept(step):
    """A calibrated layer's own intercept is whole, and the model's adds to its logits."""
    own = step["model/dense/intercept"].values
    return own if "share" in step["model/dense"] else own + step["model/intercept"].values


def predict(step, x):
    return hidden(step, x) @ stored_beta(step) + stored_intercept(step)


def ridge(h, y, penalty, weight=None):
    weight = np.ones(len(h)) if weight is None else weight
    h_mean, y_mean, root = (
        np.average(h, 0, weight),
        np.average(y, 0, weight),
        weight[:, None] ** 0.5,
    )
    stacked = np.vstack([root * (h - h_mean), math.sqrt(penalty) * np.eye(h.shape[1])])
    goal = np.vstack([root * (y - y_mean), np.zeros((h.shape[1], y.shape[1]))])
    beta = np.linalg.lstsq(stacked, goal)[0]
    return beta, y_mean - h_mean @ beta


def halko(h, y, omega, rank, penalty, power_iterations=0):
    """Singular values, β and the intercept."""
    centred = h - h.mean(axis=0)
    q = np.linalg.qr(centred @ omega)[0]
    for _ in range(power_iterations):
        q = np.linalg.qr(centred @ np.linalg.qr(centred.T @ q)[0])[0]
    u, d, vt = np.linalg.svd(q.T @ centred, full_matrices=False)
    u, d, vt = q @ u[:, :rank], d[:rank], vt[:rank]
    beta = vt.T @ ((d / (d**2 + penalty))[:, None] * (u.T @ (y - y.mean(axis=0))))
    return d, beta, y.mean(axis=0) - h.mean(axis=0) @ beta


def left_out_outputs(h, y, penalty, weight=None):
    weight, outputs = np.ones(len(h)) if weight is None else weight, []
    for row in range(len(h)):
        others = np.arange(len(h)) != row
        beta, intercept = ridge(h[others], y[others], penalty, weight[others])
        outputs.append(h[row] @ beta + intercept)
    return np.array(outputs)


def leave_one_out(h, y, penalty, weight=None):
    errors = (left_out_outputs(h, y, penalty, weight) - y) ** 2
    return np.average(errors.mean(axis=1), weights=weight)
