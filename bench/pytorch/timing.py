"""Bursts of calls in alternating rounds, as docs/command.md describes under Method."""

import itertools
import math
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import torch
from operands import OperandSet
from peer import Peer

GPU_BURST_MS, CPU_BURST_MS = 10, 40
GPU_PAUSE_S, IDLE_PROBE_S = 0.015, 0.010
MAX_IDLE_PROBES = 50
MAX_CALLS = 100_000

# Lets another process run until it has done this share of its rounds.
HandOver = Callable[[float], None]


class Measurement:
    def __init__(self, peer: Peer, device: torch.device) -> None:
        self.peer = peer
        self.device = device
        self.calls = 1
        self.calls_made = 0
        self.round_ms: list[float] = []
        self.rotation = itertools.cycle([(one[:-1], one[-1]) for one in peer.sets])

    def set_of_call(self, number: int) -> int:
        return number % len(self.peer.sets)

    def wait(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def come_to_rest(self) -> None:
        """A GPU at its power limit, or a pool whose threads still spin, slows whoever is next."""
        self.wait()
        if self.device.type == "cuda":
            time.sleep(GPU_PAUSE_S)
            return
        for _ in range(MAX_IDLE_PROBES):
            before = time.process_time()
            time.sleep(IDLE_PROBE_S)
            if time.process_time() - before < IDLE_PROBE_S / 10:
                return

    def run_burst(self, calls: int) -> float:
        """Milliseconds a call, up to the final wait."""
        call = self.peer.call
        with self.peer.setting():
            start = time.perf_counter()
            for inputs, out in itertools.islice(self.rotation, calls):
                call(*inputs, out=out)
            self.wait()
            seconds = time.perf_counter() - start
        self.calls_made += calls
        return seconds * 1e3 / calls

    def warm_up(self) -> float:
        """Chooses the length of a burst, and returns a first estimate of one call."""
        burst_ms = GPU_BURST_MS if self.device.type == "cuda" else CPU_BURST_MS

        def calls_in_burst(call_ms: float) -> int:
            return min(MAX_CALLS, max(1, round(burst_ms / call_ms)))

        self.come_to_rest()
        self.run_burst(1)
        call_ms = self.run_burst(1)
        # A lone short call is mostly the wait for it.
        if call_ms < burst_ms / 2:
            call_ms = self.run_burst(calls_in_burst(call_ms))
        self.calls = calls_in_burst(call_ms)
        return call_ms

    def run_round(self, is_last: bool) -> None:
        if is_last:
            self.peer.sets[self.set_of_call(self.calls_made + self.calls - 1)][-1][...] = math.nan
        self.come_to_rest()
        self.round_ms.append(self.run_burst(self.calls))

    def last_operands(self) -> OperandSet:
        return tuple(map(torch.as_tensor, self.peer.sets[self.set_of_call(self.calls_made - 1)]))


class Failure(NamedTuple):
    peer: Peer
    error: Exception
    warnings: list[str]


def time_peers(
    peers: list[Peer], device: torch.device, hand_over: HandOver | None
) -> list[Measurement | Failure]:
    """One outcome for each name. A peer that fails in its warm-up costs the others nothing."""
    fastest: dict[str, tuple[float, Measurement]] = {}
    outcomes: dict[str, Measurement | Failure] = {}
    for peer in peers:
        measurement = Measurement(peer, device)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                call_ms = measurement.warm_up()
            except Exception as error:
                texts = [str(warning.message) for warning in caught]
                outcomes.setdefault(peer.name, Failure(peer, error, texts))
                continue
        if peer.name not in fastest or call_ms < fastest[peer.name][0]:
            fastest[peer.name] = call_ms, measurement
            outcomes[peer.name] = measurement
    if not fastest:
        return list(outcomes.values())
    measurements = [measurement for _, measurement in fastest.values()]
    slowest_ms = max(call_ms for call_ms, _ in fastest.values())
    rounds = 3 if slowest_ms > 500 else 15 if device.type == "cpu" and slowest_ms < 200 else 7
    for number in range(1, rounds + 1):
        if hand_over:
            # Portile can't see whether this process's threads still spin.
            if device.type == "cpu":
                measurements[-1].come_to_rest()
            hand_over(number / rounds)
        for measurement in measurements:
            measurement.run_round(is_last=number == rounds)
    return list(outcomes.values())
