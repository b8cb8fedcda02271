"""The names, arguments and flags of each release stay. More may come, but none may go or move."""

import json
from pathlib import Path

import pytest

import pipeline
from tests.released import surface

ROOT = Path(__file__).parents[2]
RELEASED = {
    r: json.loads((surface.STORED / r / "surface.json").read_text()) for r in surface.RELEASES
}
CASES = surface.cases(RELEASED)
SIZES = "neurons", "rank", "refine"


@pytest.fixture(scope="module")
def callables():
    return surface.callables(ROOT)


@pytest.mark.parametrize(("release", "name"), [c for c in CASES if c[1] not in surface.COMMANDS])
def test_a_name_keeps_its_arguments_and_defaults(release, name, callables):
    then, now = RELEASED[release][name], surface.described(callables[name])
    if name in ("ELMRegressor", "ELMClassifier"):  # None says that a size is left out
        then = [[key, free, "None" if key in SIZES else usual] for key, free, usual in then]
    if name in ("Data", "workflows/fit.py"):  # CHANGELOG.md has this change of default
        then = [[key, free, "'auto'" if key == "time" else usual] for key, free, usual in then]
    if name in ("Fit", "workflows/fit.py"):  # and this one
        then = [[key, free, "'auto'" if key == "sketch" else usual] for key, free, usual in then]
    by_position = [parameter for parameter in then if parameter[1]]
    assert now[: len(by_position)] == by_position
    defaults = {key: default for key, _, default in now}
    for key, _, default in then:
        assert defaults.pop(key) == default, key
    assert "required" not in defaults.values()


@pytest.mark.parametrize(("release", "command"), [c for c in CASES if c[1] in surface.COMMANDS])
def test_a_command_keeps_its_flags(release, command):
    assert set(surface.flags(command)) >= set(RELEASED[release][command]) > set()


def test_bad_input_is_still_a_value_error():
    assert issubclass(pipeline.InputError, ValueError)
