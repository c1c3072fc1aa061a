import functools
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import modules


@pytest.fixture(scope="session")
def wasm(require: Callable[..., None]) -> Callable[[str], Path]:
    """Builds one of the workspace's crates as WebAssembly."""
    require("cargo")
    return functools.cache(modules.build)
