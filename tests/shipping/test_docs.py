"""The commands in the README and the docs, taken from the pages themselves."""

import re
import shutil
from functools import cache
from pathlib import Path

import pytest

from harness import pages, programs

PAGES = {str(path.relative_to(programs.ROOT)): path for path in pages.paths()}


@pytest.mark.parametrize("name", [name for name, path in PAGES.items() if "```" in path.read_text()])
def test_a_pages_commands_run_in_order_or_say_why_not(name: str, on_own_machine, tmp_path: Path):
    page, home = pages.read(PAGES[name]), tmp_path / "home"
    if page.commands:
        for folder in ("examples", "config"):
            shutil.copytree(programs.ROOT / folder, home / folder, ignore=shutil.ignore_patterns("target"))
        (home / "scripts").symlink_to(programs.ROOT / "scripts")
        start = f"cd {Path(name).parent}\n" if name.startswith("examples/") else ""
        on_own_machine(start + page.runnable(), hosts=page.hosts)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```sh\nskidway topic list --no-such-flag\nskidway topic list\n```\n", "exited with 2"),
        ("```sh\nskidway topic describe missing --watch\n```\n", "there is no topic"),
        ("```sh\nskidway serve --set no.such.setting=1\n```\n", "no.such.setting"),
        ("```\nskidway topic list\n```\n", "label the block `sh`"),
    ],
    ids=["flag", "endless", "node", "unlabelled"],
)
def test_a_page_that_has_drifted_fails(text: str, complaint: str, on_own_machine, tmp_path: Path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError, match=complaint):
        on_own_machine(pages.read(tmp_path / "page.md").runnable())


def test_every_command_and_flag_that_the_prose_names_exists(program: Path):
    @cache
    def help_of(*path: str) -> str:
        return programs.run(program, *path, "--help").stdout

    for name, path in PAGES.items():
        for mention in re.findall(r"`skidway ([a-z][^`]*)`", path.read_text()):
            words, known = mention.split(), []
            while words and "\nCommands:\n" in help_of(*known) and re.fullmatch("[a-z][a-z-]*", words[0]):
                assert f"\n  {words[0]} " in help_of(*known), f"{name}: `skidway {mention}` names no command"
                known.append(words.pop(0))
            for flag in re.findall(r"(?<![\w-])--?[a-zA-Z][a-z-]*", " ".join(words).split(" | skidway")[0]):
                assert re.search(rf" {flag}\b", help_of(*known)), f"{name}: `skidway {mention}` has no {flag}"
