import os
import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest

PYPROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))


def test_psutil_is_a_dependency():
    """Without psutil or pgrep, loky cannot kill its workers, and the interpreter never exits."""
    assert any(requirement.startswith("psutil") for requirement in PYPROJECT["project"]["dependencies"])


@pytest.mark.skipif(os.name != "posix", reason="needs sh")
def test_the_macos_environment_evaluates_without_a_shell(tmp_path, monkeypatch):
    """cibuildwheel runs the contents of each $(...) as one command with arguments."""
    for name, output in {"sw_vers": "14.7.1", "brew": "/opt/libomp"}.items():
        (tmp_path / name).write_text(f'#!/bin/sh\ntest "$#" -le 2 && echo {output}\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    def run_command(match):
        return subprocess.check_output(shlex.split(match[1]), text=True).strip()

    environment = PYPROJECT["tool"]["cibuildwheel"]["macos"]["environment"]
    assert {name: re.sub(r"\$\((.*?)\)", run_command, value) for name, value in environment.items()} == {
        "CFLAGS": "-I/opt/libomp/include",
        "LDFLAGS": "-L/opt/libomp/lib",
        "MACOSX_DEPLOYMENT_TARGET": "14.0",
    }
