"""The Docker files, the systemd unit and the release archive, as far as they can be checked without their engines."""

import json
import re
import shlex
from pathlib import Path

import yaml

from harness import programs

CONFIG = programs.ROOT / "config"
DOCKERFILE = (CONFIG / "docker/Dockerfile").read_text()
IMAGE_VARIABLES = dict(re.findall(r"^ENV (\w+)=(.*)$", DOCKERFILE, re.MULTILINE))
IMAGE_COMMAND = [w for part in re.findall(r"^(?:ENTRYPOINT|CMD) (.*)$", DOCKERFILE, re.M) for w in json.loads(part)]
USE = f"""
skidway topic create page_views -b "$clients"
skidway job submit {shlex.quote(str(programs.ROOT / "examples/page-views.sql"))} -b "$clients"
echo hello | skidway topic produce greetings -b "$clients"
skidway topic consume greetings -e -b "$clients"
"""


def with_variables(variables: dict[str, str], command: list[str]) -> str:
    return shlex.join(["env", *(f"{name}={value}" for name, value in variables.items()), *command])


def container(name: str, variables: dict[str, str]) -> str:
    """Starts the image's command with its variables, and with an empty volume that no other process sees."""
    mounted = 'mkdir -p /var/lib/skidway && mount --bind "$0" /var/lib/skidway && exec "$@"'
    command = with_variables(IMAGE_VARIABLES | variables, IMAGE_COMMAND)
    return f"mkdir {name}\nunshare --mount sh -c '{mounted}' {name} {command} 2>\"$MACHINE/{name}.log\" &\n"


def test_the_images_command_and_variables_give_a_working_node(on_own_machine, tmp_path: Path):
    ready = "clients=localhost:9092\neventually skidway cluster health\n"
    assert on_own_machine(container("node", {}) + ready + USE).endswith("hello\n")
    assert (tmp_path / "home/node/greetings-0").is_dir()
    warnings = [line for line in (tmp_path / "node.log").read_text().splitlines() if "WARN" in line]
    assert [line.partition(" has no authentication")[0].split()[-1] for line in warnings] == [
        "0.0.0.0:9092",
        "0.0.0.0:9080",
    ]
    rust_version = re.search(r'rust-version = "(.*)"', (programs.ROOT / "Cargo.toml").read_text())[1]
    assert f"FROM rust:{rust_version}-" in DOCKERFILE


def test_the_compose_files_variables_give_a_working_cluster(on_own_machine, tmp_path: Path):
    services = yaml.safe_load((CONFIG / "docker/compose.yaml").read_text())["services"]
    script = "".join(container(name, service["environment"]) for name, service in services.items())
    for service in services.values():
        script += f"eventually {with_variables(service['environment'], service['healthcheck']['test'][1:])}\n"
    script += "clients=localhost:19092\n" + USE
    script += "skidway job list -b skidway-2:9092\n"
    script += "skidway cluster info -b localhost:29092\nskidway cluster info -b skidway-3:9092\n"
    shown = on_own_machine(script, hosts=list(services))
    assert "hello\n" in shown
    for node, (name, service) in enumerate(services.items(), 1):
        assert re.search(rf"^{node} +{name}:9092 .* running", shown, re.MULTILINE), shown
        kafka = re.search(rf"^{node} +localhost:(\d+) .* running", shown, re.MULTILINE)[1]
        http = re.search(r"HTTP on localhost:(\d+)", (tmp_path / f"{name}.log").read_text())[1]
        assert service["ports"] == [f"127.0.0.1:{port}:{port}" for port in (kafka, http)]


def test_another_machines_loopback_is_not_taken_for_this_ones(on_own_machine):
    """The sample settings keep HTTP on loopback, where the operator's machine may have a node of its own."""
    shown = on_own_machine(f"""
        unshare --net sh -c 'touch far; exec sleep 600' &
        far=(nsenter --net="/proc/$!/ns/net")
        eventually test -e far
        ip link add near type veth peer name far netns $!
        ip address add 10.0.0.1/24 dev near; ip link set near up
        "${{far[@]}}" sh -c 'ip address add 10.0.0.2/24 dev far; ip link set far up; ip link set lo up'
        "${{far[@]}}" skidway serve --config {CONFIG}/single-node.properties --listen 10.0.0.2:9092 &
        skidway serve --data-dir near &
        eventually skidway cluster health
        eventually skidway cluster health -b 10.0.0.2
        "${{far[@]}}" skidway job list -b 10.0.0.2
        skidway job list -b 10.0.0.2 --timeout 1ms 2>&1 || true
    """)
    assert re.search(r"cannot reach .*10\.0\.0\.2:9080", shown), shown


def test_systemd_accepts_the_unit_and_its_command_runs_the_sample_settings(on_own_machine, program, require, tmp_path):
    require("systemd-analyze")
    unit = (CONFIG / "systemd/skidway.service").read_text().replace("/usr/local/bin/skidway", str(program))
    unit = unit.replace("/etc/skidway/skidway.properties", str(CONFIG / "single-node.properties"))
    (tmp_path / "skidway.service").write_text(unit)
    verified = programs.run("systemd-analyze", "verify", "--man=no", tmp_path / "skidway.service")
    assert "skidway.service" not in verified.stdout + verified.stderr

    directory, command = (re.search(rf"^{key}=(.*)$", unit, re.M)[1] for key in ("WorkingDirectory", "ExecStart"))
    script = f'mkdir {directory}; cd {directory}\n{command} 2>"$MACHINE/node.log" &\n'
    script += f"clients=localhost:9092\neventually skidway cluster health\n{USE}\nkill -TERM $!\nwait $!\n"
    host = Path("/proc/sys/kernel/hostname").read_text().strip()
    assert on_own_machine(script, hosts=[host]).endswith("hello\n")
    assert (tmp_path / "var-lib/skidway/skidway-data/greetings-0").is_dir()


def test_the_release_archive_holds_a_binary_that_runs_the_demo(program: Path, require, tmp_path: Path):
    require("cargo", "strip")
    packed = programs.run(programs.ROOT / "scripts/release", tmp_path, env={"SKIDWAY": str(program), "GZIP": "-1"})
    archive = Path(packed.stdout.strip())
    programs.run("sha256sum", "--check", f"{archive.name}.sha256", cwd=tmp_path)
    programs.run("tar", "-xzf", archive, cwd=tmp_path)
    folder = tmp_path / archive.name.removesuffix(".tar.gz")
    for name in ["LICENSE", "config/systemd/skidway.service", "docs/cli.md", "completions/_skidway"]:
        assert (folder / name).stat().st_size > 0
    assert not (folder / "config/src").exists()
    assert re.search(r"^tokio v\S+: MIT$", (folder / "DEPENDENCIES").read_text(), re.MULTILINE)
    assert programs.run(folder / "skidway", "demo", "--windows", 1, cwd=tmp_path).stdout.startswith("Window ")
