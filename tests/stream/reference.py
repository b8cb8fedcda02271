"""The stream learners, a row at a time in float64. They share no code with the package."""

import numpy as np

from tests.reference import neurons


def standardised(x):
    """With statistics worked out afresh from the rows so far."""
    rows = [(x[i] - x[: i + 1].mean(0)) / (x[: i + 1].std(0) + (i == 0)) for i in range(len(x))]
    return np.clip(rows, -5, 5)


def hidden(z, weights, bias, activation, gamma):
    """[neurons | inputs | 1]"""
    return np.column_stack([neurons(z, weights, bias, activation, gamma), z, np.ones(len(z))])


def softmax(scores):
    powers = np.exp(scores - scores.max(initial=-np.inf))
    return powers / powers.sum()


def replayed(model, y, delay):
    """Label i arrives just before row i + delay is predicted, and never before row i + 1."""
    answers = []
    for i in range(len(y)):
        if (due := i - max(delay, 1)) >= 0:
            model.arrive(due, y[due])
        answers.append(model.predict(i))
    return np.array(answers)


class Model:
    """Holds the classes in their order of arrival; or the first target, from which all count."""

    def __init__(self, h, classify):
        self.h, self.classify, self.classes, self.learned = h, classify, [], []

    def arrive(self, row, label):
        if not np.isnan(label):
            if not self.classify and len(self.learned) >= 100 and (span := np.ptp(self.learned)):
                label = np.clip(label, min(self.learned) - span / 2, max(self.learned) + span / 2)
            self.learned.append(label)
            if label not in self.classes and (self.classify or not self.classes):
                self.classes.append(label)
            known = np.array(self.classes)
            self.learn(row, 1.0 * (known == label) if self.classify else label - known)

    def answer(self, outputs):
        if not self.classes:
            return np.nan
        return self.classes[outputs.argmax()] if self.classify else self.classes[0] + outputs[0]


class Poster(Model):
    def __init__(self, h, classify, rate=None, momentum=0, update="classical", loss=None):
        super().__init__(h, classify)
        self.rate, self.momentum, self.update, self.loss = rate, momentum, update, loss
        self.w, self.v = np.zeros((2, 50, h.shape[1]))

    def scores(self, row):
        return self.w[: len(self.classes)] @ self.h[row]

    def predict(self, row):
        return self.answer(self.scores(row))

    def learn(self, row, goal):
        h, scores, gradient = self.h[row], self.scores(row), np.zeros_like(self.w)
        if self.classify and self.loss == "squared":
            output = 1 / (1 + np.exp(-scores))
            error = (goal - output) * output * (1 - output)
        else:
            error = goal - (softmax(scores) if self.classify else scores)
        gradient[: len(goal)] = (self.rate or 0.1 / (h @ h)) * np.outer(error, h)
        if self.update == "decay":
            self.w = self.momentum * self.w + gradient
        else:
            self.v = self.momentum * self.v + gradient
            self.w = self.w + self.v


class Grids:
    """drawn(row, gains) gives the sources, slopes and offsets (grids, cuts) from that row on."""

    def __init__(self, z, drawn, classify, size):
        self.z, self.drawn, self.classify = z, drawn, classify
        self.w, self.pace = np.zeros((256 * 1024, size)), np.ones(256 * 1024)
        self.gains, self.powers = np.ones(256), np.zeros(256)
        self.renew(0)

    def renew(self, row):
        for grid in self.gains.argsort(kind="stable")[:32]:
            own = slice(1024 * grid, 1024 * (grid + 1))
            self.w[own], self.pace[own] = 0, 1
        z, drawn = self.z, self.drawn(row, self.gains)
        hashes = np.zeros((len(z), 256), np.uint32)
        for source, slope, offset in zip(*(each.T for each in drawn), strict=True):
            interval = np.floor(slope * z[:, source] + offset).astype(np.uint32)
            hashes = np.where(slope > 0, (hashes + interval) * np.uint32(0x9E3779B1), hashes)
        self.cells = 1024 * np.arange(256) + (hashes >> 22)

    def opinion(self, row, count):
        scores = self.gains @ self.w[self.cells[row], :count]
        return softmax(scores) if self.classify else scores

    def learn(self, row, goal):
        error, cells = goal - self.opinion(row, len(goal)), self.cells[row]
        if self.classify and error @ error < 1e-3:
            return
        gradients, pace = self.w[cells, : len(goal)] @ error, self.pace[cells]
        rate, surprise = (16 / 256, error @ error) if self.classify else (1 / self.gains.sum(), 1)
        self.w[cells, : len(goal)] += rate * np.outer(pace, error)
        self.pace[cells] = np.maximum(pace - 0.2 * surprise * pace**3, 0.05)
        self.powers = 0.999 * self.powers + gradients**2 + 1e-30
        self.gains = np.clip(self.gains * (1 + 0.3 * gradients / np.sqrt(self.powers)), 0.1, 4)


class Auto(Model):
    """As docs/reference/replays.md describes it. Vectors have room for `size` outputs."""

    def __init__(self, h, z, drawn, classify, size):
        super().__init__(h, classify)
        self.z, self.size, self.grids, self.rested = z, size, Grids(z, drawn, classify, size), 0
        self.offered, self.ridge_rows = 0, []
        self.rates = (0.06, 0.06, 0.25, 1, 4) if classify else (0.01, 0.01, 0.05, 0.25, 1)
        self.w, self.beta = np.zeros((5, size, h.shape[1])), np.zeros((size, h.shape[1]))
        self.known, self.given, self.gram, self.cross = [], {}, 0, 0
        self.faded, self.next = np.zeros(size), np.zeros((size, size))
        self.ridge_weight, self.ridge_error, self.unsolved, self.shed = np.zeros(0), 0, 0, 0
        self.blend, self.losses, self.leaders = np.zeros((2, 12)), np.zeros(14), []

    def padded(self, values):
        return np.pad(values, (0, self.size - len(values)))

    def gradient(self, head, row):
        scores = self.w[head, : len(self.classes)] @ self.h[row]
        return self.padded(softmax(scores) if self.classify else scores)

    def recent(self, row):
        if not self.known:
            return [np.zeros(self.size)] * 5
        rows, goals = map(np.array, zip(*self.known[::-1][:512], strict=True))
        distances = ((self.z[rows] - self.z[row]) ** 2).sum(axis=1) + 1e-6
        near = np.argsort(distances, kind="stable")[:8]
        votes = [np.average(goals[near], 0, distances[near] ** -power) for power in (1, 4)]
        following = self.next[goals[0].argmax()] if self.classify else goals[:2][-1]
        return [*votes, goals[0], self.faded, following]

    def predict(self, row):
        if row % (32 if row <= 1024 else 256) == 0:
            self.refit(row)
        if row and row % 2048 == 0 and self.losses[:7].argmin() == 6:
            self.grids.renew(row)
        heads = [*(self.gradient(k, row) for k in range(5)), self.beta @ self.h[row]]
        heads.append(self.padded(self.grids.opinion(row, len(self.classes))))
        base, heads = np.mean(heads, axis=0), np.array(heads + self.recent(row))
        self.given[row] = np.vstack([heads, base + self.blend @ (heads - base)])
        leader = 13 - self.losses[::-1].argmin()
        self.leaders += [leader] * bool(self.classes)
        return self.answer(self.given[row][leader, : len(self.classes)])

    def learn(self, row, goal):
        self.grids.learn(row, goal)
        goal = self.padded(goal)
        for head, rate in enumerate(self.rates):
            h = self.h[row].copy()
            h[: -self.z.shape[1] - 1] *= head > 0
            error = goal - self.gradient(head, row)
            error[abs(error) <= 1e-4 * self.classify] = 0
            self.w[head] += rate / (h @ h) * np.outer(error, h)
        self.faded = 0.9 * self.faded + 0.1 * goal
        if self.known:
            last = self.known[-1][1].argmax()
            self.next[last] = 0.98 * self.next[last] + 0.02 * goal
        self.known.append((row, goal))

        given = self.given[row]
        base = given[:7].mean(axis=0)
        gaps = given[:12] - base
        self.gram = 0.999 * self.gram + gaps @ gaps.T
        self.cross = 0.999 * self.cross + gaps @ (goal - base)
        self.losses = 0.999 * self.losses + ((given - goal) ** 2).sum(axis=1)
        lately = (0.999 ** np.arange(len(self.known))).sum()
        for weights, heads, loss in zip(self.blend, (7, 12), self.losses[12:], strict=True):
            system = self.gram + (10 * loss / lately + 1e-20) * np.eye(12)
            for f in range(heads):
                weights[f] += (self.cross[f] - system[f] @ weights) / system[f, f]

    def refit(self, row):
        new, self.offered = self.known[self.offered :], len(self.known)
        hopeless = self.losses[5] > max(1.2 * self.losses[:5].min(), self.losses[6])
        rests = hopeless and row > 1024 and (row - 256) % 2048 != 0
        self.rested += rests
        if rests or not new:
            return
        self.ridge_rows += new
        lately, held = (0.999 ** np.arange(len(self.known))).sum(), self.ridge_weight.sum()
        trails = self.losses[5] > 1.1 * self.losses[:5].min()
        worsened = held > 2 * lately and self.losses[5] / lately > 1.1 * self.ridge_error / held
        self.shed += worsened
        kept = (0.995 if worsened else 0.999 if trails else 1 - 2**-17) ** len(new)
        errors = sum(((goal - self.beta @ self.h[row]) ** 2).sum() for row, goal in new)
        self.ridge_error = kept * self.ridge_error + errors
        weight = self.ridge_weight = np.append(kept * self.ridge_weight, np.ones(len(new)))
        self.unsolved += len(new)
        if self.unsolved >= weight.sum() / 16:
            rows, y = map(np.array, zip(*self.ridge_rows, strict=True))
            h = self.h[rows]

            def variance(values):
                return np.average((values - np.average(values, 0, weight)) ** 2, 0, weight).sum()

            noise = min(self.ridge_error / weight.sum() / variance(y), 0.9) if y.std() else 0.9
            penalty = 0.1 * variance(h) * noise / (1 - noise) + 1e-5 * (weight @ h**2 + 1)
            system = h.T @ (weight[:, None] * h) + np.diag([*penalty[:-1], 0])
            self.beta, self.unsolved = np.linalg.solve(system, h.T @ (weight[:, None] * y)).T, 0
