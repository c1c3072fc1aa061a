"""A command on a terminal of its own, for what it does only when a person is there."""

import os
import pty
import select
import subprocess
import termios
from contextlib import suppress
from typing import Self

from harness.waiting import DEADLINE_SECONDS, wait_until


class Terminal:
    def __init__(self, *command: object, rows: int = 24) -> None:
        self._keyboard, screen = pty.openpty()
        termios.tcsetwinsize(screen, (rows, 120))
        words, variables = [str(word) for word in command], os.environ | {"TERM": "xterm"}
        self._process = subprocess.Popen(words, stdin=screen, stdout=screen, stderr=screen, env=variables)
        os.close(screen)
        self._shown = b""
        self._checked = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()
        os.close(self._keyboard)

    def screen(self) -> str:
        """All that the command has written so far."""
        # Reading fails once the command has ended and everything is read.
        with suppress(OSError):
            while select.select([self._keyboard], [], [], 0)[0] and (more := os.read(self._keyboard, 65536)):
                self._shown += more
        return self._shown.decode(errors="replace")

    def expect(self, text: str) -> None:
        """Waits for `text` to appear after whatever was expected last."""
        try:
            wait_until(f"the terminal to show {text!r}", lambda: text in self.screen()[self._checked :])
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.screen()}") from None
        self._checked = self.screen().index(text, self._checked) + len(text)

    def echoes(self) -> bool:
        return bool(termios.tcgetattr(self._keyboard)[3] & termios.ECHO)

    def press(self, keys: str) -> None:
        os.write(self._keyboard, keys.encode())

    def status(self) -> int:
        wait_until("the command to end", lambda: self.screen() is not None and self._process.poll() is not None)
        return self._process.wait(DEADLINE_SECONDS)
