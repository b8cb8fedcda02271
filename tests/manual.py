"""The manual's examples, as functions and as commands."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def example(page, function):
    names = {}
    exec(next(b for b in blocks(f"docs/{page}", "python") if f"def {function}(" in b), names)
    return names[function]


def printed_by(commands, folder, environment):
    """Run commands in a shell, where each must succeed, and give their output and their log."""
    done = subprocess.run(
        ["sh", "-ec", commands], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout, done.stderr


def figures(label, printed):
    """Read the numbers of the first table row that starts with this label."""
    row = re.search(rf"^ {label} .*", printed, re.MULTILINE)[0].replace(",", "")
    return [float(number) for number in re.findall(r"(?<= )[-+]?[\d.]+", row)]
