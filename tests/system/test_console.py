"""No control character in a name or a value reaches the terminal as it is."""

import io
import subprocess
import sys

import pandas as pd
import pytest
from rich.console import Console

from pipeline import InputError, cache, run
from pipeline.reporting import summary
from pipeline.system import console

CONTROLS = "\x1b\r\x07\x7f\x9b\u202e\u2066"
NAME, ESCAPED = f"é{CONTROLS}z", r"é\x1b\r\x07\x7f\x9b\u202e\u2066z"


def assert_escaped(text):
    assert ESCAPED in text
    assert not set(text) & set(CONTROLS)


@pytest.mark.slow
def test_every_command(commands, capsys):
    frame = pd.DataFrame({"x": range(60), "kind": ["a", "b"] * 30, NAME: [0.5, 1.7, 2.1] * 20})
    frame.to_parquet(f"{NAME}.parquet")
    frame.assign(kind=NAME).to_parquet("new.parquet")
    for arguments in (
        ("run", "fit", "--data", f"{NAME}.parquet", "--set", "neurons=3", "--out", NAME),
        ("predict", NAME, "--data", "new.parquet", "--out", f"{NAME}.csv"),
        ("report", NAME, "--out", f"{NAME}.html"),
    ):
        status, out, err = commands(*arguments)
        assert (status, ESCAPED in out) == (0, True)
        assert_escaped(out + err)
    assert_escaped(commands("report", f"{NAME}.parquet", "--out", "r.html")[2])
    for action in ["list"], ["clean", "--all"]:
        cache.main([*action, "--cache-dir", "cache"])
        assert_escaped(capsys.readouterr().out)
    with pytest.raises(SystemExit):
        run.main(["fit", NAME])
    assert_escaped(capsys.readouterr().err)


def test_a_table(capsys):
    point = {"settings": {NAME: NAME}, "mean": {}, "standard_error": {}}
    console.show(console.table(*summary.sweep_cells([point])))
    assert_escaped(out := capsys.readouterr().out)
    assert out.count(ESCAPED) == 2


def test_a_name_cannot_forge_a_line(capsys):
    console.say("a\nError: b")
    assert capsys.readouterr().err.endswith(" a\\nError: b\n")


def test_a_progress_bar(monkeypatch):
    terminal = Console(file=io.StringIO(), force_terminal=True, force_interactive=True, width=200)
    monkeypatch.setattr(console, "_console", terminal)
    with console.progress(NAME, 1) as advance:
        advance(1)
    assert ESCAPED in terminal.file.getvalue()
    assert "\x9b" not in terminal.file.getvalue()


def test_warnings_and_tracebacks():
    code = f"""
import warnings
from pipeline.cli import command
def main():
    warnings.warn({NAME!r})
    raise RuntimeError({NAME!r})
command.exit_with(main)
"""
    err = subprocess.run([sys.executable, "-c", code], capture_output=True).stderr.decode()
    assert_escaped(err)
    assert f"UserWarning: {ESCAPED}" in err
    assert f"RuntimeError: {ESCAPED}" in err


def test_an_error_that_a_program_prints_has_no_control_characters():
    assert str(InputError("no column 'a\x1b[2J'")) == "no column 'a\\x1b[2J'"
