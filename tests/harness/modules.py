"""Modules built from source as WebAssembly, and the example node that has the same source compiled in."""

import os
from pathlib import Path

from harness import programs
from harness.node import Node

EXAMPLES = programs.ROOT / "examples/rust"
CARGO = programs.ROOT / "scripts/wasm-cargo"
TARGET = "wasm32-unknown-unknown"

# One directory for all modules, and apart from the workspace's, which may belong to another toolchain.
_TARGET_DIR = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skidway-tests/modules"
_RELEASE = _TARGET_DIR / TARGET / "release"


def cargo(*words: object, cwd: Path = programs.ROOT) -> str:
    env = {"CARGO_TARGET_DIR": str(_TARGET_DIR)}
    return programs.run("nice", CARGO, *words, cwd=cwd, env=env, seconds=570).stdout


def build(crate: str, cwd: Path = programs.ROOT) -> Path:
    cargo("build", "--release", "--target", TARGET, "--package", crate, cwd=cwd)
    return _RELEASE / f"{crate.replace('-', '_')}.wasm"


def embedded_program() -> Path:
    return programs.built_skidway().with_name("embedded-node")


class EmbeddedNode(Node):
    """A lone node in examples/rust/embedded. Commands still go through `program`."""

    def command(self) -> list[str]:
        own = {"log.dirs": self.data_dir, "listeners": f"PLAINTEXT://{self.address}", "http.listen": self.http}
        return [str(embedded_program()), *(f"{name}={value}" for name, value in (own | self.settings).items())]
