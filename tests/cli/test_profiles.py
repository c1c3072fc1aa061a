"""`skidway profile`, and which cluster a command is aimed at."""

import json
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import programs
from harness.node import Node
from harness.ports import reserve_address


@pytest.fixture
def skidway(program: Path, tmp_path: Path):
    def run(command: str, status: int = 0, **variables: str) -> str:
        unset = {"SKIDWAY_PROFILE": "", "SKIDWAY_BOOTSTRAP_SERVER": "", "XDG_CONFIG_HOME": str(tmp_path)}
        done = programs.run(program, *command.split(), status=status, env=unset | variables)
        return done.stderr if status else done.stdout

    return run


def test_flags_win_over_variables_and_those_over_the_current_profile(skidway, node: Node, held: ExitStack):
    nowhere = reserve_address(held)
    skidway(f"profile create live -b {node.address}")
    skidway(f"profile create dead -b {nowhere} --use")
    assert 'The address is from the profile "dead"' in skidway("topic list", 1)
    skidway("topic list", SKIDWAY_PROFILE="live")
    skidway("topic list", SKIDWAY_PROFILE="dead", SKIDWAY_BOOTSTRAP_SERVER=node.address)
    skidway("topic list --profile live", SKIDWAY_BOOTSTRAP_SERVER=nowhere)
    skidway(f"job list --profile dead -b {node.address}")
    skidway("profile use live")
    skidway("cluster info")
    assert 'there is no profile "liev"; did you mean "live"?' in skidway("topic list --profile liev", 1)


def test_profiles_are_listed_changed_and_deleted(skidway, tmp_path: Path):
    skidway("profile create eu.prod -b one,two:1 --use -d Europe")
    assert "already is a profile" in skidway("profile create eu.prod -b three", 1)
    assert "give -b" in skidway("profile create other", 2)
    listed = {"name": "eu.prod", "current": True, "description": "Europe"}
    assert json.loads(skidway("profile list --format json")) == [listed | {"bootstrap_servers": ["one:9092", "two:1"]}]
    skidway("profile set eu.prod -b three")
    assert json.loads(skidway("profile list --format json")) == [listed | {"bootstrap_servers": ["three:9092"]}]
    assert (tmp_path / "skidway/profiles.toml").stat().st_mode & 0o777 == 0o600
    assert json.loads(skidway("profile delete eu.prod --format json"))["current"] is None
    assert skidway("profile list") == ""


def test_what_a_later_version_wrote_is_kept_and_never_passed_over(skidway, node: Node, tmp_path: Path):
    file = tmp_path / "skidway/profiles.toml"
    file.parent.mkdir()
    later = f'# mine\n[profiles.later]\nbootstrap-servers = ["{node.address}"]\ntls = {{ ca = "ca.pem" }}\n'
    file.write_text(later)
    skidway(f"profile create plain -b {node.address} --use")
    assert later in file.read_text()
    skidway("topic list")
    assert "it sets `tls`" in skidway("topic list --profile later", 1)

    file.write_text("[profiles\n")
    assert f"cannot read the profiles in {file}" in skidway("profile create x -b x", 1)
    assert file.read_text() == "[profiles\n"
    skidway(f"topic list -b {node.address}")
