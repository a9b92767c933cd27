"""`portile bench` in its own process, which pauses after each round. See bench/harness/turns.h."""

import json
import os
import socket
import subprocess
import tempfile
from typing import NamedTuple

from document import Document


class Pause(NamedTuple):
    workload: str
    share_done: float
    compute_units: int


class Portile:
    def __init__(self, command: list[str]) -> None:
        self.name = command[0]
        # A pipe could fill up while this process waits on the socket.
        self.output = tempfile.TemporaryFile()  # noqa: SIM115
        self.socket, theirs = socket.socketpair()
        self.lines = self.socket.makefile()
        with theirs:
            self.process = subprocess.Popen(
                [*command, "--json"],
                stdout=self.output,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PORTILE_BENCH_TURNS": str(theirs.fileno())},
            )
        self.pause: Pause | None = None
        self.document: Document | None = None

    def run_to_next_pause(self) -> None:
        try:
            if self.pause:
                self.socket.send(b"\n")
            words = self.lines.readline().split()
        except ConnectionError:
            words = []
        if words:
            self.pause = Pause(words[0], int(words[1]) / int(words[2]), int(words[3]))
            return
        self.pause = None
        status = self.process.wait()
        self.output.seek(0)
        text = self.output.read()
        # After status 1 there is still a document, which says what was wrong.
        if status not in (0, 1) or not text:
            raise OSError(f"{self.name} ended with status {status}")
        self.document = json.loads(text)

    def catch_up(self, workloads: list[str], share: float) -> None:
        """Runs to that share of the first workload's rounds, or to the start of a later one."""
        while not self.document:
            if self.pause and self.pause.workload in workloads:
                is_later = self.pause.workload != workloads[0]
                if is_later or self.pause.share_done >= share:
                    return
            self.run_to_next_pause()

    def is_at(self, workload: str) -> bool:
        return self.pause is not None and self.pause.workload == workload

    @property
    def compute_units(self) -> int:
        if self.pause:
            return self.pause.compute_units
        return int(self.finish()["machine"]["devices"][0]["compute_units"])

    def finish(self) -> Document:
        while not self.document:
            self.run_to_next_pause()
        return self.document

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        for stream in (self.lines, self.socket, self.output):
            stream.close()
