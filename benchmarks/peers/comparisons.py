"""Who is set against whom, and the goals. Each comparison measures both of its sides itself."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from benchmarks.peers import elm, ingest, online, ours, scikit, streams, svd
from benchmarks.peers.bench import Bench
from benchmarks.peers.goals import Goal, error, faster, memory, slower
from benchmarks.peers.measure import Measurement
from benchmarks.trees import contenders
from benchmarks.trees.cases import Case
from pipeline import Data, Fit, Replay
from pipeline.data.sources.places import Places

_ROWS = 1_000_000
_RIDGE_ROWS = 200_000
_RIVER_ROWS = 30_000
_EXACT = Fit(neurons=1000, weights="gaussian", solver="exact")
_COMPRESSIVE = replace(_EXACT, solver="compressive", rank=200)


def against_hpelm(bench: Bench) -> Iterator[Goal]:
    rows = bench.rows(_ROWS)
    auto = bench.fit("auto", rows, replace(_EXACT, solver="auto"), workers=None)
    exact = bench.fit("exact", rows, _EXACT)
    given = bench.split(rows), bench.store
    tuned = bench.measure("hpelm, tuned", partial(elm.tuned, *given))
    default = bench.measure("hpelm, defaults", partial(elm.as_it_comes, *given))
    for settings, peer, least in ("tuned", tuned, 6), ("at its defaults", default, 14):
        yield faster(f"`exact` against hpelm {settings}", exact, peer, 4)
        # Float32 sums in another order move the error by less than this margin.
        yield error(f"`exact` against hpelm {settings}", exact, peer, 1.0001)
        yield faster(f"`auto` against hpelm {settings}", auto, peer, least)
    yield error("`auto` against `exact`", auto, exact, 1.001)


def against_product_rate(bench: Bench) -> Iterator[Goal]:
    before = bench.measure("10¹² operations in products, before", ours.products)
    exact = bench.fit("exact", bench.rows(_ROWS), _EXACT)
    after = bench.measure("10¹² operations in products, after", ours.products)
    peak = (1000 / before.seconds + 1000 / after.seconds) / 2
    parts = ("Gram pass", exact.details["stages"]["gram"], 0.7), ("whole step", exact.seconds, 0.6)
    for part, seconds, least in parts:
        rate = exact.details["train_rows"] * _EXACT.neurons**2 / seconds / 1e9
        what = f"`exact`, {part}, against the float32 matrix-product rate"
        yield Goal(what, rate / peak, "≥", least, "{:.0%}", f"{rate:.0f} and {peak:.0f} GFLOP/s")


def against_svd(bench: Bench) -> Iterator[Goal]:
    rows = bench.rows(_ROWS)
    compressive = bench.fit("compressive, rank 200", rows, _COMPRESSIVE, workers=None)
    for way, recompute in ("holding H", False), ("making H twice", True):
        contender = partial(svd.compressed, bench.split(rows), bench.store, 200, recompute)
        peer = bench.measure(f"svd_compressed, {way}", contender)
        yield faster(f"`compressive` against `svd_compressed` {way}", compressive, peer, 7)
        yield memory(f"`compressive` against `svd_compressed` {way}", compressive, peer, 0.25)


def against_own_solvers(bench: Bench) -> Iterator[Goal]:
    """These fits classify, so that they have an AUC."""
    data = Data("susy-synthetic", rows=(rows := bench.rows(_ROWS)))
    compressive, halko, exact = (
        bench.step(solver, data, replace(_EXACT, solver=solver, test_rows=rows // 10), None)
        for solver in ("compressive", "halko", "exact")
    )
    yield faster("`compressive` against `exact`", compressive, exact, 3)
    new, slides = compressive.details["auc"], halko.details["auc"]
    what, sides = "`compressive` against `halko`: AUC", f"{new:.5f} and {slides:.5f}"
    yield Goal(what, new - slides, "≥", -0.001, "{:+.5f}", sides)


def wide_layer(bench: Bench) -> Iterator[Goal]:
    rows, neurons = bench.rows(200_000), bench.neurons(8000)
    compressive = bench.fit("compressive, rank 200", rows, replace(_COMPRESSIVE, neurons=neurons))
    exact = bench.fit("exact", rows, replace(_EXACT, neurons=neurons))
    what = f"`compressive` against `exact`, {neurons:,} neurons and {rows:,} rows"
    yield faster(what, compressive, exact, 5)


def against_river(bench: Bench) -> Iterator[Goal]:
    data = Data("covertype", rows=(rows := bench.rows(_RIVER_ROWS)))
    bench.step(f"replay, first {rows:,} rows", data, Replay())
    for learner in online.LEARNERS:
        bench.measure(f"River {learner}", partial(online.replay, learner, bench.table(data), rows))
    yield from ()


def two_workers(bench: Bench) -> Iterator[Goal]:
    one = bench.fit("exact, one worker", bench.rows(_ROWS), _EXACT, workers=1)
    two = bench.fit("exact, two workers", bench.rows(_ROWS), _EXACT)
    yield faster("`exact` on two workers against one", two, one, 1.75)
    data = Data("susy-synthetic", rows=bench.rows(5_000_000))
    one, two = (bench.step(f"default fit, workers={count}", data, Fit(), count) for count in (1, 2))
    yield faster("The default fit on two workers against one", two, one, 1.8)


def many_rows(bench: Bench) -> Iterator[Goal]:
    rows, auto = bench.rows(5_000_000), replace(_EXACT, solver="auto")
    few, many = (bench.fit(f"auto, {count:,} rows", count, auto) for count in (rows, 10 * rows))
    yield slower(f"`auto` on {10 * rows:,} rows against {rows:,}", many, few, 11)
    yield memory(f"`auto` on {10 * rows:,} rows against {rows:,}", many, few, 1.2)


def first_ingest(bench: Bench) -> Iterator[Goal]:
    ingest.write_susy(bench.rows(_ROWS), file := bench.scratch / "susy.csv.gz")
    ingested = bench.measure("ingest", partial(ingest.ours, file), runs=3)
    read = bench.measure("pyarrow.csv.read_csv", partial(ingest.arrow, file), runs=3)
    yield slower("First ingest against pyarrow reading alone", ingested, read, 1.3)


def against_lightgbm(bench: Bench) -> Iterator[Goal]:
    """Our layer grows until its AUC is within 0.0005 of that of LightGBM's defaults."""
    data = Data("susy-synthetic", rows=(rows := bench.rows(5_000_000)))
    step = Fit(grids=0, test_rows=rows // 10)
    bench.table(data)
    peer = bench.measure("LightGBM", partial(_lightgbm, data, rows // 10, bench.places))
    assert peer.error is not None
    for neurons in 400, 600, 1000, 1500, 2500:
        fit = bench.step(f"{neurons:,} neurons", data, replace(step, neurons=neurons))
        if (lead := fit.details["auc"] - (1 - peer.error)) >= -0.0005:
            break
    what = f"{neurons:,} neurons against LightGBM, on {rows:,} rows"
    sides = f"{fit.details['auc']:.5f} and {1 - peer.error:.5f}"
    yield Goal(f"{what}: AUC", lead, "≥", -0.0005, "{:+.5f}", sides)
    yield slower(what, fit, peer, 0.5)


def _lightgbm(data: Data, test_rows: int, places: Places) -> Measurement:
    case = Case.of_catalog(data, places, shuffled=False)
    sides = case.part(slice(-test_rows)), case.part(slice(-test_rows, None))
    return contenders.measure(contenders.LIGHTGBM, *sides)


def frontier(bench: Bench) -> Iterator[Goal]:
    """Names read "series, size", from which the figure takes its lines."""
    rows = bench.rows(_ROWS)
    split, same = bench.split(rows), partial(replace, _EXACT)
    steps: dict[str, Fit] = {
        **{f"exact, {n} neurons": same(neurons=n) for n in (100, 300, 2000)},
        **{f"compressive, rank {k}": same(solver="compressive", rank=k) for k in (100, 200, 400)},
        **{f"pruned, {k} kept": same(solver="pruned", rank=k) for k in (100, 200, 400)},
        **{
            f"preconditioned, {n} neurons": same(solver="preconditioned", neurons=n)
            for n in (1000, 2000)
        },
        **{f"searched layer, {n} neurons": Fit(neurons=n, grids=0) for n in (300, 1000, 2000)},
        **{f"time budget, {s} s": Fit(time_budget=s, grids=0) for s in (2, 5, 15)},
        "exact, 1000 neurons": _EXACT,  # last, to leave its layer in the store
    }
    for name, step in steps.items():
        bench.fit(name, rows, step)
    fewer = replace(split, training=split.training[: bench.rows(_RIDGE_ROWS)])
    ridge = partial(scikit.ridge, fewer, bench.store)
    bench.measure(f"RidgeCV, {len(fewer.training):,} rows", ridge)
    for trees, leaves in (30, 31), (100, 31), (500, 127):
        boosting = partial(scikit.boosting, split, trees, leaves)
        bench.measure(f"HistGradientBoosting, {trees} × {leaves} leaves", boosting)
    yield from ()


COMPARISONS: dict[str, Callable[[Bench], Iterator[Goal]]] = {
    "hpelm": against_hpelm,
    "rate": against_product_rate,
    "svd": against_svd,
    "sketch": against_own_solvers,
    "wide": wide_layer,
    "moa": streams.against_bagging_time,
    "streams": streams.against_ensembles,
    "river": against_river,
    "workers": two_workers,
    "rows": many_rows,
    "ingest": first_ingest,
    "lightgbm": against_lightgbm,
    "frontier": frontier,
}
