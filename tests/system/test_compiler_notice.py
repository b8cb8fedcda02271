import numba

from pipeline.system import compiler_notice


def test_only_the_first_wait_for_the_compiler_is_announced(capsys):
    ready, cold = numba.njit(lambda: 1), [numba.njit(lambda: 2), numba.njit(lambda: 2)]
    compiler_notice._say.cache_clear()
    assert ready() == compiler_notice.during(ready) == 1
    assert not capsys.readouterr().err
    assert [compiler_notice.during(each) for each in cold] == [2, 2]
    assert capsys.readouterr().err.count("Compiling") == 1
