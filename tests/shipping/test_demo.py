"""`skidway demo`, from the build under test and from what `cargo install` gives."""

import http.client
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import programs
from harness.waiting import wait_until


def check_demo(program: Path, folder: Path) -> None:
    """Runs the demo in an empty directory, and looks at it as its first lines invite."""
    folder.mkdir()
    messages = folder.with_suffix(".stderr")
    with messages.open("w") as stderr:
        variables = os.environ | {"TMPDIR": str(folder)}
        demo = subprocess.Popen([program, "demo"], stdout=subprocess.PIPE, stderr=stderr, cwd=folder, env=variables)
    with demo:
        try:
            assert demo.stdout.readline().startswith(b"Window "), messages.read_text()
            dashboard = re.search(r"The dashboard is at http://(\S+)/\n", messages.read_text())[1]
            address = re.search(r" -b (\S+)", messages.read_text())[1]

            def ask(*words: str):
                return json.loads(programs.run(program, *words, "-b", address, "--format", "json").stdout)

            connection = http.client.HTTPConnection(dashboard, timeout=120)
            connection.request("GET", "/")
            page = connection.getresponse()
            assert (page.status, b"<html" in page.read()) == (200, True)
            connection.close()
            for topic in ("page_views", "page_stats", "orders", "stock"):
                assert sum(each["end_offset"] for each in ask("topic", "describe", topic)["partitions"]) > 0
            assert ask("job", "describe", "page-views")["state"] == "running"
            wait_until("the group to lag", lambda: ask("group", "describe", "billing")["lag"] > 0)
            assert len(ask("group", "describe", "billing")["members"]) == 1
            demo.send_signal(signal.SIGINT)
            demo.communicate(timeout=120)
        finally:
            demo.kill()
    assert (demo.returncode, list(folder.iterdir())) == (0, []), messages.read_text()


def test_the_demo_has_a_dashboard_busy_topics_a_job_and_a_lagging_group(program: Path, tmp_path: Path):
    check_demo(program, tmp_path / "elsewhere")


@pytest.mark.soak
@pytest.mark.parametrize("source", ["path", "git"])
def test_cargo_install_gives_a_binary_that_runs_the_demo_from_any_directory(source: str, require, tmp_path: Path):
    """Each is a release build. From git, it is of the last commit, so a file that was never added shows here."""
    cargo = os.environ.get("CARGO", "cargo")
    require(cargo, "git")
    # Without a target directory, an install from git would build every dependency again.
    target = programs.ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
    origin = ["--path", "cli"]
    if source == "git":
        commit = programs.run("git", "rev-parse", "HEAD", cwd=programs.ROOT).stdout.strip()
        repository = tmp_path / "skidway.git"
        programs.run("git", "clone", "--quiet", "--bare", programs.ROOT, repository)
        programs.run("git", "update-ref", "--no-deref", "HEAD", commit, cwd=repository)
        origin = ["--git", repository.as_uri(), "skidway"]
        # Cargo would take the checkout's own crates for the clone's, so they go from a copy of the build.
        built, target = target / "release", tmp_path / "target"
        if built.exists():
            shutil.copytree(built, target / "release", symlinks=True)
            programs.run(cargo, "clean", "--release", "--workspace", "--target-dir", target, cwd=programs.ROOT)
    install = [cargo, "install", "--locked", "--root", tmp_path / "installed", *origin]
    done = programs.run(*install, cwd=programs.ROOT, env={"CARGO_TARGET_DIR": str(target)}, seconds=3400)
    if source == "git":
        shutil.rmtree(target)
        assert "Compiling skidway-protocol" in done.stderr
    assert [path.name for path in (tmp_path / "installed/bin").iterdir()] == ["skidway"]
    check_demo(tmp_path / "installed/bin/skidway", tmp_path / "elsewhere")
