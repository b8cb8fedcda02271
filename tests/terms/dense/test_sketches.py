import numpy as np
import pytest
import scipy.linalg

from pipeline import Fit
from pipeline.hidden.draw import piloted_layer
from pipeline.store import packing
from pipeline.terms.dense.algebra import hadamard, sketches
from pipeline.terms.dense.algebra.compressive import Compressive
from pipeline.terms.dense.algebra.design import Design, Rows

RNG = np.random.default_rng(0)
STRUCTURED = ["fjlt", "srht", "sparse"]


@pytest.mark.parametrize("size", [1, 2, 64, 1024])
def test_the_fast_transform_is_scipys_hadamard_matrix(size):
    values = np.eye(size)
    hadamard.transform(values)
    np.testing.assert_array_equal(values, scipy.linalg.hadamard(size))


@pytest.mark.parametrize("kind", STRUCTURED)
@pytest.mark.parametrize(("width", "columns"), [(2, 1), (64, 5), (65, 60), (300, 40)])
def test_both_ways_to_apply_a_sketch_are_its_definition(kind, width, columns):
    omega = sketches.draw(kind, width, columns, seed=1)
    size = omega.picks.shape[1]
    middle = np.eye(size) if kind == "sparse" else scipy.linalg.hadamard(size)
    expected = omega.signs[:, None] * (middle @ omega.picks.toarray().T)[omega.places]
    np.testing.assert_allclose(omega.dense(), expected, atol=1e-12)
    assert np.linalg.matrix_rank(expected) == columns
    tile = RNG.standard_normal((70, width + 2))
    for laid_out in tile, np.asfortranarray(tile)[:67], tile[:1], tile[:0]:
        np.testing.assert_allclose(
            omega.apply(laid_out), laid_out[:, :width] @ expected, atol=1e-10
        )


@pytest.mark.parametrize("kind", STRUCTURED)
def test_saved_progress_can_hold_a_sketch(kind):
    omega = sketches.draw(kind, 40, 10, seed=1)
    np.testing.assert_array_equal(packing.unpacked(packing.packed(omega)).dense(), omega.dense())


def test_each_sketch_has_its_structure():
    srht, signs = (sketches.draw(kind, 128, 30, 0).dense() for kind in ("srht", "sparse"))
    np.testing.assert_array_equal(srht.T @ srht, 128 * np.eye(30))
    assert set(signs.ravel()) == {-1, 0, 1}
    assert (abs(signs).sum(axis=1) == 8).all()
    assert sketches.draw("fjlt", 1000, 30, 0).picks.nnz < 0.05 * 1024 * 30


@pytest.mark.parametrize("kind", STRUCTURED)
def test_the_solver_gives_one_answer_by_either_way(kind, monkeypatch):
    x = RNG.standard_normal((500, 4))
    design = Design.centred_on(piloted_layer(Fit(neurons=50).settled(), x), x)
    answers = []
    for fast in (False, True):
        monkeypatch.setattr(sketches.StructuredOmega, "beats_dense", fast)
        solver = Compressive.conditioned_on(design, sketches.draw(kind, 54, 20, 0), x)
        assert (solver.fast is not None) == fast
        spectrum = solver.finish(solver.factored(solver.summarise(Rows(x, np.sin(x)))))
        answers.append(spectrum.solve(np.array([0.01]))[0])
    np.testing.assert_allclose(*answers, atol=1e-8)
