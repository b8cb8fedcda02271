"""Set replays against MOA's ensembles. Only `against_bagging_time` needs an idle machine.

The grid head's constants come from 19 other streams: flights, houses and diamonds in their own
order; the SUSY sample, Adult, Census House, Pol, the digits and River's segments and bananas, which
do not drift; and six synthetic ones. Its renewal was designed with Electricity and Covertype in
view, and sized on ten others. The other heads' constants come from River's sets and generators,
the digits, and the catalog's regression sets and drifting generators.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.peers import moa
from benchmarks.peers.bench import Bench
from benchmarks.peers.goals import Goal, error, faster
from benchmarks.peers.measure import Measurement
from pipeline import Data, Replay

_DELAY = 1000
# The least accuracies with labels at once, by the stream and `recent_labels`.
_LEAST = {("electricity", True): 0.925, ("covertype", True): 0.963, ("covertype", False): 0.95}


def against_bagging_time(bench: Bench) -> Iterator[Goal]:
    data, arff = _stream(bench, "covertype")
    replay = bench.step("replay", data, Replay())
    peer = bench.measure(f"MOA {moa.BAGGING}", partial(moa.replay, moa.BAGGING, arff))
    yield faster(f"Covertype replay against MOA's {moa.BAGGING}", replay, peer, 15)
    yield error(f"Covertype replay against MOA's {moa.BAGGING}", replay, peer, 1)


def against_ensembles(bench: Bench) -> Iterator[Goal]:
    for name in "electricity", "covertype":
        data, arff = _stream(bench, name)
        for delay in 0, _DELAY:
            case = f"{name.title()}, delay {delay:,}"
            ours = {}
            for recent_labels in True, False:
                what = f"{case}, `recent_labels={str(recent_labels).lower()}`"
                step = Replay(delay=delay, recent_labels=recent_labels)
                ours[recent_labels] = bench.step(what, data, step)
                if not delay and (least := _LEAST.get((name, recent_labels))):
                    accuracy = _accuracy(ours[recent_labels])
                    yield Goal(f"{what}: accuracy", accuracy, "≥", least, "{:.2%}", "")
            for ensemble in moa.ENSEMBLES:
                peer = bench.measure(
                    f"{case}, {ensemble}", partial(moa.replay, ensemble, arff, delay)
                )
                what = f"{case}, `recent_labels=false`, against MOA's {ensemble}"
                yield error(what, ours[False], peer, 1)


def _stream(bench: Bench, name: str) -> tuple[Data, Path]:
    table, arff = bench.table(Data(name)), bench.scratch / f"{name}.arff"
    moa.write_arff(table, rows := min(table.rows, bench.rows(table.rows)), arff)
    return Data(name, rows=rows), arff


def _accuracy(measurement: Measurement) -> float:
    assert measurement.error is not None
    return 1 - measurement.error
