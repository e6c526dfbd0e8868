"""A Java process that can neither hang its caller nor outlive it."""

import os
import queue
import signal
import subprocess
import tempfile
import threading
from collections import deque
from contextlib import suppress
from typing import NoReturn, Self

from r3net.artifacts.errors import R3NetError, listing

# The scorers print and parse numbers in the JVM's locale.
PROPERTIES = ["-Duser.language=en", "-Duser.country=US", "-Dfile.encoding=UTF-8"]
# A pipe closes however this process dies, and the shell that reads it then ends Java.
LAUNCHER = '(read _ </dev/fd/{}; kill -s KILL 0) >/dev/null 2>&1 & exec java "$@"'


class Jvm:
    def __init__(self, name: str, arguments: list[str], patience: float) -> None:
        """It is given up on after `patience` seconds without an answer, or $R3NET_JAVA_TIMEOUT."""
        try:
            self.name, self.patience = name, float(os.environ.get("R3NET_JAVA_TIMEOUT", patience))
        except ValueError:
            raise R3NetError("R3NET_JAVA_TIMEOUT must be a number of seconds.") from None
        self.errors = tempfile.TemporaryFile()  # noqa: SIM115 (closed on exit)
        self.answers: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self.last_answers: deque[str] = deque(maxlen=3)
        watched, self.lifeline = os.pipe()
        self.process = subprocess.Popen(
            ["/bin/sh", "-c", LAUNCHER.format(watched), "java", *PROPERTIES, *arguments],
            pass_fds=[watched],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            start_new_session=True,  # so that a wrapper script's children can be ended with it
        )
        os.close(watched)
        threading.Thread(target=self._listen, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self.lifeline)
        self.errors.close()
        with suppress(OSError):
            assert self.process.stdin
            self.process.stdin.close()

    def _listen(self) -> None:
        assert self.process.stdout
        with self.process.stdout as lines:
            for line in lines:
                self.answers.put(line.decode(errors="replace").strip())
        self.answers.put(None)

    def _tell(self, lines: list[str]) -> None:
        assert self.process.stdin
        with suppress(OSError, ValueError):  # a dead JVM shows as a missing answer
            self.process.stdin.write("".join(f"{line}\n" for line in lines).encode())
            self.process.stdin.flush()

    def _next_answer(self) -> str | None:
        try:
            answer = self.answers.get(timeout=self.patience)
        except queue.Empty:
            self.fail(f"gave no answer for {self.patience:g} s ($R3NET_JAVA_TIMEOUT sets the wait)")
        if answer:
            self.last_answers.append(answer)
        return answer

    def messages(self) -> list[str]:
        """Its standard error, without stack frames."""
        self.errors.seek(0)
        return [line for line in self.errors.read().decode(errors="replace").splitlines() if not line.startswith("\t")]

    def fail(self, what: str) -> NoReturn:
        output = [line[:300] for line in [*self.last_answers, *self.messages()[-6:]]]
        raise R3NetError(f"{self.name} failed: java {what}." + (f" It said:{listing(output)}" if output else ""))

    def ask(self, lines: list[str], count: int) -> list[str]:
        threading.Thread(target=self._tell, args=(lines,), daemon=True).start()
        answers = []
        for _ in range(count):
            if (answer := self._next_answer()) is None:
                self.fail("stopped early")
            answers.append(answer)
        return answers

    def finish(self) -> None:
        while self._next_answer() is not None:
            pass
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(self.patience)
        if self.process.returncode != 0:
            self.fail(f"ended with status {self.process.returncode}")
