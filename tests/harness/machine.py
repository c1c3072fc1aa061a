"""A shell script on what looks like a machine of its own, so that it can use default ports, host names and /var/lib.

It runs in new user, network and mount namespaces. Its only network is its own loopback, and when it ends so does
everything that it started.
"""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness import programs

UNSHARE = ["unshare", "--map-root-user", "--net", "--mount"]
PRELUDE = r"""
set -euo pipefail
ip link set lo up
mount --bind "$MACHINE/hosts" /etc/hosts
mount --bind "$MACHINE/var-lib" /var/lib

# Repeats a command until it succeeds. The script's deadline ends the wait.
eventually() { until "$@" >/dev/null 2>&1; do sleep 0.05; done; }
"""


def is_available() -> bool:
    return programs.run("sh", "-c", '"$@" ip link set lo up', "sh", *UNSHARE, status=None).returncode == 0


def run(program: Path, folder: Path, script: str, hosts: Sequence[str] = (), seconds: float = 400) -> str:
    """Runs `script` in folder/home, with `skidway` on its PATH, and gives its stdout. Each host is on loopback."""
    for name in ("home", "var-lib", "tmp"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    addresses = [f"127.0.0.{11 + index} {host}\n" for index, host in enumerate(hosts)]
    (folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(addresses))
    (folder / "script").write_text(PRELUDE + script)
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("SKIDWAY_", "XDG_"))}
    variables = {name: value for name, value in variables.items() if not name.lower().endswith("_proxy")}
    for name, default in {"CARGO_HOME": ".cargo", "RUSTUP_HOME": ".rustup"}.items():
        variables.setdefault(name, str(Path.home() / default))
    variables |= {"MACHINE": str(folder), "HOME": str(folder / "home"), "TMPDIR": str(folder / "tmp")}
    variables |= {"PATH": f"{program.parent}:{os.environ['PATH']}", "SKIDWAY": str(program)}
    with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
        shell = subprocess.Popen(
            [*UNSHARE, "bash", str(folder / "script")],
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            cwd=folder / "home",
            env=variables,
            start_new_session=True,
        )
    try:
        with suppress(subprocess.TimeoutExpired):
            shell.wait(seconds)
        outcome = "did not end" if shell.returncode is None else f"exited with {shell.returncode}"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
    said = {name: (folder / name).read_text(errors="replace") for name in ("stdout", "stderr")}
    logs = "".join(f"\n--- {log.name}\n{log.read_text(errors='replace')[-1500:]}" for log in folder.glob("*.log"))
    assert shell.returncode == 0, f"the script {outcome}:\n{said['stdout'][-1500:]}\n{said['stderr'][-3000:]}{logs}"
    assert "panicked at" not in said["stderr"] + logs, said["stderr"] + logs
    return said["stdout"]
