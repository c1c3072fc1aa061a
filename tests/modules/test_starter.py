"""`skidway job new`, and all that docs/rust-jobs.md has a newcomer do with the crate."""

import json
from collections.abc import Callable
from pathlib import Path

import pytest

from harness import librdkafka, modules, programs
from harness.node import Node
from harness.waiting import wait_for_value

pytestmark = pytest.mark.skidway_only


def test_a_new_crate_passes_its_test_and_is_deployed_and_then_updated_with_its_state(
    new_node: Callable[..., Node], program: Path, require: Callable[..., None], tmp_path: Path
):
    require("cargo")
    crate = tmp_path / "click-counter"
    programs.run(program, "job", "new", crate)
    assert str(programs.ROOT) not in "".join(file.read_text() for file in crate.rglob("*") if file.is_file())
    assert "1 passed" in modules.cargo("test", cwd=crate)

    node = new_node().start()
    node.cli("topic", "create", "clicks")

    def counts() -> list[int]:
        return [json.loads(value)["clicks"] for value in librdkafka.read_values(node.address, "click_counts")]

    def click(wanted: list[int]) -> None:
        node.cli("topic", "produce", "clicks", stdin='{"user": "ada"}\n')
        wait_for_value("the counts", counts, wanted)

    node.cli("job", "submit", modules.build("click-counter", cwd=crate))
    click([1])
    source = crate / "src/lib.rs"
    source.write_text(source.read_text().replace("unwrap_or(0) + 1", "unwrap_or(0) + 10"))
    node.cli("job", "update", "click-counter", modules.build("click-counter", cwd=crate))
    click([1, 11])


@pytest.mark.parametrize(("name", "cause"), [("2fast", "cannot name"), ("serde", "cannot name"), ("x", "exists")])
def test_nothing_is_written_under_a_name_that_cannot_be_used(program: Path, tmp_path: Path, name: str, cause: str):
    (tmp_path / "x").mkdir()
    assert cause in programs.run(program, "job", "new", tmp_path / name, status=1).stderr
    assert list(tmp_path.rglob("*")) == [tmp_path / "x"]
