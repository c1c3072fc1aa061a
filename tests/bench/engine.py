"""Runs a Flink SQL script on Skidway, or on Apache Flink beside a Kafka node, with the same guarantees."""

import os
import re
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from bench.scenario import Cost, Size, metered
from harness import api, programs
from harness.cluster import Cluster
from harness.node import peak_memory_bytes
from harness.waiting import wait_until

PARALLELISM = 2
# Heap state is Flink's default. Checkpoints are rare, as for a job that wants throughput.
FLINK_SETTINGS = {
    "parallelism.default": PARALLELISM,
    "pipeline.object-reuse": "true",
    "execution.checkpointing.interval": "10s",
}
MINI_BATCHES = {
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "1s",
    "table.exec.mini-batch.size": 20_000,
}
LARGE_BATCHES = "'properties.batch.size' = '262144', 'properties.linger.ms' = '20', "


class Engine:
    """One JVM runs all of Flink's jobs in turn, so that it is warm."""

    def __init__(self, cluster: Cluster, flink: subprocess.Popen[str] | None) -> None:
        self.cluster = cluster
        self._node = cluster[1]
        self._flink = flink

    def submit(self, script: str, sink: str, checkpoint_ms: int | None = None) -> str:
        """Starts a job, and returns its name. With `checkpoint_ms`, Flink is set up for latency."""
        name = f"job-{uuid.uuid4().hex[:8]}"
        options = f"'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = '{name}', "
        options += "'properties.linger.ms' = '0', " if checkpoint_ms else LARGE_BATCHES
        script = script.replace(f"'topic' = '{sink}'", f"{options}'topic' = '{sink}'")
        script = script.replace("localhost:9092", self._node.address)
        path = self._node.log_file.with_name(f"{name}.sql")
        if not self._flink:
            path.write_text(script)
            self._node.cli("job", "submit", path, "--parallelism", PARALLELISM)
            return name
        # Mini-batches help an updating result, and only delay the rest.
        settings = FLINK_SETTINGS | (MINI_BATCHES if is_upsert(script, sink) else {})
        settings |= {"execution.checkpointing.interval": f"{checkpoint_ms}ms"} if checkpoint_ms else {}
        path.write_text("".join(f"SET '{key}' = '{value}';\n" for key, value in settings.items()) + script)
        print(path, file=self._flink.stdin, flush=True)
        return name

    def run(self, script: str, sink: str, size: Size) -> Cost:
        """What a bounded job costs the broker and the processor together."""
        with metered(self.cluster, size, self._flink_cpu_seconds) as cost:
            name = self.submit(script, sink)
            self._wait(name)
        if not self._flink:
            self._node.cli("job", "delete", name)
        return cost

    def peak_memory_bytes(self) -> int:
        return self._node.peak_memory_bytes() + (peak_memory_bytes(self._flink.pid) if self._flink else 0)

    def _wait(self, name: str) -> None:
        if self._flink and self._flink.stdout:
            if self._flink.stdout.readline() != "done\n":
                raise RuntimeError(f"Flink failed:\n{self._node.log_file.with_name('flink.log').read_text()[-3000:]}")
            return

        def has_finished() -> bool:
            job = api.get(self._node, f"/jobs/{name}")
            if job["state"] == "failed":
                raise RuntimeError(job["error"])
            return bool(job["state"] == "finished")

        wait_until("the job to finish", has_finished, 1800)

    def _flink_cpu_seconds(self) -> float:
        return sum(psutil.Process(self._flink.pid).cpu_times()[:2]) if self._flink else 0


def is_upsert(script: str, topic: str) -> bool:
    return bool(re.search(rf"'upsert-kafka',[^)]*'topic' = '{topic}'", script))


@contextmanager
def engine(cluster: Cluster) -> Iterator[Engine]:
    if not cluster[1].is_kafka:
        yield Engine(cluster, None)
        return
    programs.jars("flink")
    folder = cluster[1].log_file.parent
    # Flink leaves its checkpoints and unpacked jars in the temporary directory.
    variables = os.environ | {"FLINK_HEAP": "4G", "JAVA_TOOL_OPTIONS": f"-Djava.io.tmpdir={folder}"}
    with (
        (folder / "flink.log").open("w") as log,
        subprocess.Popen(
            [programs.FLINK, "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True, env=variables
        ) as flink,
    ):
        try:
            yield Engine(cluster, flink)
        finally:
            flink.kill()
