"""Where the programs under test are: the `skidway` binary, and the launchers of Apache Kafka and Apache Flink."""

import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
KAFKA = ROOT / "tests/peers/kafka"
FLINK = ROOT / "tests/peers/flink"

# For short runs, start-up matters more than peak speed.
QUICK_JVM = {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1"}
JAVA_LOGGING = [f"-Dlog4j2.configurationFile={KAFKA.parent}/lib/log4j2.properties", "-Dpeer.log=warn"]


def built_skidway() -> Path:
    """$SKIDWAY, or else the newest build."""
    if "SKIDWAY" in os.environ:
        return Path(shutil.which(os.environ["SKIDWAY"]) or os.environ["SKIDWAY"]).resolve()
    target = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
    built = [path for profile in ("release", "debug") if (path := target / profile / "skidway").exists()]
    if not built:
        raise SystemExit("no skidway binary: run `cargo build`, or set SKIDWAY")
    return max(built, key=lambda path: path.stat().st_mtime)


def private_skidway(folder: Path) -> Path:
    """A copy of the binary, so that a rebuild cannot change it between two starts of a node."""
    return Path(shutil.copy(built_skidway(), folder / "skidway"))


def jars(pom: str) -> str:
    """The class path of peers/lib/POM.pom.xml, whose jars are fetched once."""
    fetch = ["bash", "-c", 'source "$0" && jars "$1"', KAFKA.parent / "lib/jars.sh", pom]
    return f"{run(*fetch, seconds=570).stdout.strip()}/*"


def run(
    *command: object,
    stdin: str = "",
    status: int | None = 0,
    seconds: float = 240,
    env: dict[str, str] | None = None,
    cwd: Path | None = None,
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end, which must be with exit status `status` unless that is None."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words,
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=seconds,
        env=os.environ | QUICK_JVM | (env or {}),
        cwd=cwd,
        check=False,
    )
    if status is not None and done.returncode != status:
        output = f"{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
        raise AssertionError(f"`{' '.join(words)}` exited with {done.returncode}, not {status}:\n{output}")
    return done
