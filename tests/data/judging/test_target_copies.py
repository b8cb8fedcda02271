import pytest


@pytest.mark.parametrize(("shift", "use"), [(0, "ignored"), (0.5, "input")])
@pytest.mark.parametrize(("target", "other"), [(None, 0), ("cost", 2)])
def test_a_namesake_of_the_target_is_an_input_unless_it_is_a_copy(load, target, other, shift, use):
    rows = "".join(f"{i / 8},{i % 5},{i / 8 + shift}\n" for i in range(30))
    assert load("cost,size,cost\n" + rows, target=target).use(other) == use
