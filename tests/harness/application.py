"""A long-running program, such as a Kafka Streams application, that a test kills and starts again."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Self

from harness import programs
from harness.waiting import wait_until

JVM_DEADLINE_SECONDS = 300


class Application:
    def __init__(self, log_file: Path) -> None:
        self._log_file = log_file
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        print(*self._log_file.read_text(errors="replace").splitlines()[-40:], sep="\n")

    def restart(self, *command: object) -> None:
        """SIGKILL, if it is running, and a new start."""
        self.kill()
        variables = os.environ | programs.QUICK_JVM | {"FLINK_HEAP": "1G"}
        with self._log_file.open("ab") as log:
            words = [str(word) for word in command]
            self._process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=variables)

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def wait_until(self, what: str, condition: Callable[[], object]) -> None:
        def met() -> bool:
            assert self._process
            assert self._process.poll() is None, f"the application exited while the test waited for {what}"
            return bool(condition())

        wait_until(what, met, JVM_DEADLINE_SECONDS)
