import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pytest

from harness import machine


@pytest.fixture
def on_own_machine(program: Path, tmp_path: Path, require: Callable[..., None]) -> Callable[..., str]:
    """Runs a script as `harness.machine` does, with tmp_path/home as its directory."""
    require("unshare", "ip")
    if not machine.is_available():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs unprivileged user namespaces")
    (tmp_path / "home").mkdir()
    return partial(machine.run, program, tmp_path)
