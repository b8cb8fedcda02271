"""Generate susy-synthetic: toy collisions in the shape of SUSY. It is not physics data.

Two parents each decay to a lepton and something unseen. Signal parents are either lighter or
heavier than the background's, and throw their leptons at other angles, so no plane separates the
classes well.
"""

import numpy as np

from pipeline.data.column import Column
from pipeline.numerics.arrays import HostArray

_KINEMATIC = "lepton1_pt lepton1_eta lepton1_phi lepton2_pt lepton2_eta lepton2_phi met met_phi"
_DERIVED = "met_rel axial_met m_r m_tr r mt_min pt_sum m_ll dphi_ll_met cos_theta"
COLUMNS = (
    Column("signal", levels={0.0: 0, 1.0: 0}),
    *(Column(name) for name in f"{_KINEMATIC} {_DERIVED}".split()),
)
_SIGNAL_SHARE = 0.46


def block(rows: HostArray, rng: np.random.Generator) -> HostArray:
    n = len(rows)
    signal = rng.random(n) < _SIGNAL_SHARE
    heavy = rng.random(n) < 0.6
    mass = np.exp(np.where(signal, np.where(heavy, 0.65, -0.5), 0) + 0.2 * rng.standard_normal(n))
    pt = np.sort(0.1 + mass * rng.gamma(4, 0.2, (2, n)), axis=0)[::-1]
    eta = rng.normal(0, np.where(signal, 0.7, 0.9)) + rng.normal(0, 0.6, (2, n))
    opening = np.pi + rng.normal(0, np.where(signal, 1.6, 1.0))
    phi = rng.uniform(-np.pi, np.pi, n) + np.stack([np.zeros(n), opening])
    # Transverse momenta are complex numbers. What is missing recoils from the leptons.
    leptons = pt * np.exp(1j * phi)
    unseen = np.where(signal, 0.55, 0.4) * mass * (rng.normal(size=n) + 1j * rng.normal(size=n))
    missing = unseen - 0.6 * leptons.sum(axis=0)
    angle = np.angle(leptons)
    measured = [pt[0], eta[0], angle[0], pt[1], eta[1], angle[1], abs(missing), np.angle(missing)]
    table = np.column_stack([signal, *measured, *_derived(leptons, eta, missing)])
    # The real file also carries float32 values, which compress to half the size.
    return table.astype(np.float32).astype(np.float64)


def _derived(leptons: HostArray, eta: HostArray, missing: HostArray) -> list[HostArray]:
    pt, met, pair = abs(leptons), abs(missing), leptons.sum(axis=0)
    gap = abs(np.angle(leptons / missing))
    along = (missing * pair.conj()).real
    m_r = np.sqrt((pt * np.cosh(eta)).sum(axis=0) ** 2 - (pt * np.sinh(eta)).sum(axis=0) ** 2)
    m_tr = np.sqrt(abs(met * pt.sum(axis=0) - along) / 2)
    separation = np.cosh(eta[0] - eta[1]) - np.cos(np.angle(leptons[0] / leptons[1]))
    return [
        met * np.sin(np.minimum(gap.min(axis=0), np.pi / 2)),
        -along / abs(pair),
        m_r,
        m_tr,
        m_tr / m_r,
        np.sqrt(2 * pt * met * (1 - np.cos(gap))).min(axis=0),
        pt.sum(axis=0) + met,
        np.sqrt(2 * pt.prod(axis=0) * separation),
        abs(np.angle(pair / missing)),
        abs(np.tanh((eta[0] - eta[1]) / 2)),
    ]
