"""The commands in the project's Markdown pages, as scripts. docs/testing.md describes the markers."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from harness.programs import ROOT

BLOCK = re.compile(r"^((?: *<!--.*-->\n\n?)*)( *)```(\w*)\n((?:.*\n)*?)\2```$", re.MULTILINE)
LOOKS_LIKE_A_COMMAND = re.compile(r"^(\$ |(\w+=\S+ )*((skidway|cargo|curl|docker|sudo) |(scripts|tests|\.)/\w))", re.M)
ENDLESS = re.compile(r"^(skidway|cargo run --) demo(?!.* (-n|--windows) )|^skidway .*( --watch\b|#.*Ctrl-C)")
# `starter` is the template of `job new`, whose steps tests/modules/test_starter.py takes.
NOT_SEARCHED = {".git", "target", "node_modules", ".pytest_cache", "starter"}

# A node goes on in the background, as if it had a terminal of its own. `cargo run` is the binary under test.
SHELL = r"""
nodes=()
skidway() {
  [ "$1" = serve ] || { command skidway "$@"; return; }
  local log=$MACHINE/node-${#nodes[@]}.log
  command skidway "$@" 2>"$log" &
  nodes+=($!)
  [[ " $* " == *" --peers "* ]] || await_node $((${#nodes[@]} - 1))
}
await_node() {
  until grep -qs 'is ready' "$MACHINE/node-$1.log"; do kill -0 "${nodes[$1]}"; sleep 0.05; done
}
cargo() {
  if [ "$1 ${2:-}" = "run --" ]; then skidway "${@:3}"; else command cargo "$@"; fi
}
# An endless command must print a line, and then end well when its reader goes away.
first_line() {
  eval "$1" | { IFS= read -r line && echo "$line"; }
}
"""
AWAIT_NODES = 'for node in "${!nodes[@]}"; do await_node "$node"; done\n'


@dataclass
class Page:
    path: Path
    script: str = ""
    commands: int = 0

    @property
    def hosts(self) -> list[str]:
        return sorted(set(re.findall(r"[\w.-]+\.example(?:\.com)?\b", self.script)))

    def runnable(self) -> str:
        """With a node on the default ports, unless the page starts its own."""
        node = "" if re.search(r"\bskidway serve\b", self.script) else 'skidway serve --data-dir "$HOME/skidway-data"\n'
        return SHELL + node + self.script + AWAIT_NODES


def paths() -> list[Path]:
    found: list[Path] = []
    for folder, folders, files in os.walk(ROOT):
        folders[:] = [name for name in folders if name not in NOT_SEARCHED]
        found += [Path(folder, name) for name in files if name.endswith(".md")]
    return sorted(found)


def read(path: Path) -> Page:
    """Fails on a block of commands that would be neither run nor excused."""
    page, text = Page(path), path.read_text()
    for block in BLOCK.finditer(text):
        markers, indent, language, body = block.groups()
        place = f"{path.name}:{text.count(chr(10), 0, block.start(4))}"
        body = re.sub(rf"^{indent}", "", body, flags=re.MULTILINE)
        for name in re.findall(r"<!-- saved as (\S+) -->", markers):
            page.script += f"printf %s {shlex.quote(body)} >{shlex.quote(name)}\n"
        page.script += "".join(f"{command}\n" for command in re.findall(r"<!-- first: (.*) -->", markers))
        if re.search(r"<!-- not run: \S.* -->", markers):
            continue
        if language != "sh":
            is_hidden = language in ("bash", "shell", "console") or (not language and LOOKS_LIKE_A_COMMAND.search(body))
            assert not is_hidden, f"{place}: label the block `sh` to have it run, or `text` if it holds no commands"
            continue
        excused = re.findall(r"<!-- not run `(.+?)`: \S.* -->", markers)
        lines = body.replace("\\\n", "").splitlines()
        for start in excused:
            assert any(line.startswith(start) for line in lines), f"{place}: no command begins with {start!r}"
        lines = [line for line in lines if not line.startswith(tuple(excused))]
        page.commands += len(lines)
        page.script += f"echo '--- {place}' >&2\n"
        page.script += "".join(f"first_line {shlex.quote(x)}\n" if ENDLESS.search(x) else f"{x}\n" for x in lines)
    return page
