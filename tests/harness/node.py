"""One broker process, Skidway or Apache Kafka: both take `skidway serve`'s flags.

A node keeps its addresses, data directory and log file across restarts. Only its own process id is ever signalled.
"""

import http.client
import json
import re
import shutil
import signal
import ssl
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

import psutil

from harness import batches, programs
from harness.ports import reserve_address
from harness.waiting import DEADLINE_SECONDS, wait_until
from harness.wire import Connection

Settings = Mapping[str, object]

# Has the kernel end the node if the test run itself is killed.
_DIE_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []


class Node:
    def __init__(
        self, program: Path, folder: Path, settings: Settings | None = None, node_id: int = 1, host: str = "127.0.0.1"
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._held = ExitStack()
        self._process: subprocess.Popen[bytes] | None = None
        self.program = program
        self.id = node_id
        self.settings = dict(settings or {})
        self.data_dir = folder / "data"
        self.log_file = folder / "node.log"
        self.address, self.http, self.peer = (reserve_address(self._held, host) for _ in range(3))
        self.peers = {node_id: self.peer}
        self.open_file_limit: int | None = None
        self.flags: list[str] = []
        # What it takes to reach a secured node.
        self.command_config: Path | None = None
        self.https: ssl.SSLContext | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._held.close()

    def __repr__(self) -> str:
        return f"node {self.id} at {self.address}"

    @property
    def is_kafka(self) -> bool:
        return self.program == programs.KAFKA

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def process(self) -> subprocess.Popen[bytes]:
        assert self._process is not None, f"{self} was never started"
        return self._process

    def command(self) -> list[str]:
        peers = ",".join(f"{node_id}@{address}" for node_id, address in self.peers.items())
        flags = {"data-dir": self.data_dir, "listen": self.address, "http": self.http, "node-id": self.id}
        if peers:
            flags["peers"] = peers
        if peers and self.peers.get(self.id) != self.peer:
            flags["peer-listen"] = self.peer
        words = [str(self.program), "serve", *self.flags]
        for flag, value in flags.items():
            words += [f"--{flag}", str(value)]
        for name, value in self.settings.items():
            words += ["--set", f"{name}={value}"]
        return words

    def launch(self) -> None:
        """Starts the process without waiting for it."""
        assert not self.running, f"{self} is already running"
        limit = ["sh", "-c", f'ulimit -n {self.open_file_limit} && exec "$@"', "sh"] if self.open_file_limit else []
        with self.log_file.open("ab", buffering=0) as log:
            log.write(f"--- {' '.join(self.command())}\n".encode())
            words = [*_DIE_WITH_PARENT, *limit, *self.command()]
            self._process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def start(self) -> Self:
        self.launch()
        self.wait_ready()
        return self

    def wait_ready(self) -> None:
        def ready() -> bool:
            assert self.running, f"{self} exited with {self.process.returncode}:\n{self.log_tail()}"
            if not self.is_kafka:
                return self.health_status() == 200
            with Connection(self.address) as connection:
                return self.id in [broker.node_id for broker in connection.call("Metadata", 9, topics=[]).brokers]

        wait_until(f"{self} to serve clients", ready)

    def health_status(self) -> int:
        connection = http.client.HTTPConnection(self.http, timeout=10)
        if self.https:
            connection = http.client.HTTPSConnection(self.http, timeout=10, context=self.https)
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status
        finally:
            connection.close()

    def stop(self) -> int:
        """SIGTERM; returns the exit status."""
        self.process.terminate()
        return self.process.wait(DEADLINE_SECONDS)

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def pause(self) -> None:
        self.process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.process.send_signal(signal.SIGCONT)

    def wipe(self) -> None:
        assert not self.running
        shutil.rmtree(self.data_dir)

    def cli(self, *words: object, stdin: str = "", status: int | None = 0) -> subprocess.CompletedProcess[str]:
        """Runs a `skidway` command that is told nothing but this node's address, and how to log in there."""
        login = ["--command-config", self.command_config] if self.command_config else []
        return programs.run(self.program, *words, "-b", self.address, *login, stdin=stdin, status=status)

    def cli_json(self, *words: object) -> Any:
        return json.loads(self.cli(*words, "--format", "json").stdout)

    def partition_dir(self, topic: str, index: int = 0) -> Path:
        return self.data_dir / ("logs" if self.is_kafka else "") / f"{topic}-{index}"

    def segments(self, topic: str, index: int = 0) -> list[Path]:
        return sorted(self.partition_dir(topic, index).glob("*.log"))

    def stored_bytes(self, topic: str, index: int = 0) -> bytes:
        """This node's copy of a partition, from its files."""
        stored = b""
        for segment in self.segments(topic, index):
            with suppress(FileNotFoundError):
                stored += segment.read_bytes()
        return stored

    def stored_values(self, topic: str, index: int = 0) -> list[bytes | None]:
        return [record.value for batch in batches.parse(self.stored_bytes(topic, index)) for record in batch.records()]

    def log(self) -> str:
        return self.log_file.read_text(errors="replace") if self.log_file.exists() else ""

    def log_tail(self, lines: int = 60) -> str:
        return "\n".join(self.log().splitlines()[-lines:])

    def cpu_seconds(self) -> float:
        if sys.platform == "linux":
            # The id of a process's CPU clock, which is finer than the ticks in /proc.
            return time.clock_gettime(~self.process.pid << 3 | 2)
        times = psutil.Process(self.process.pid).cpu_times()
        return times.user + times.system

    def memory_bytes(self) -> int:
        return int(psutil.Process(self.process.pid).memory_info().rss)

    def peak_memory_bytes(self, field: str = "VmHWM") -> int:
        """The most that was ever resident; with `VmPeak`, the most that was ever reserved."""
        return peak_memory_bytes(self.process.pid, field)


def peak_memory_bytes(pid: int, field: str = "VmHWM") -> int:
    found = re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    assert found, f"process {pid} is not running"
    return int(found[1]) * 1024
