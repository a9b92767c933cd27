"""Orders Portile's calls with PyOpenCL's work on other queues, by a wrapped array's `events`.

Only wait_until blocks the host.
"""

import sys
import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeAlias

from ._errors import Error


class ArrayEvents(NamedTuple):
    queue: Any
    events: list[Any]  # the list that PyOpenCL shares among the array's views


Uses: TypeAlias = list[tuple[ArrayEvents, bool]]  # one call's wrapped operands, and which it writes

# By each queue's address, Portile's unfinished events that stand for reading, oldest first. The
# lists don't tell them from writing, and two queues may read the same weights at once.
readings: defaultdict[int, OrderedDict[int, Any]] = defaultdict(OrderedDict)
readings_lock = threading.Lock()


@contextmanager
def pyopencl() -> Iterator[Any]:
    cl = sys.modules["pyopencl"]
    try:
        yield cl
    except cl.Error as error:
        raise Error(f"the driver failed on a wrapped queue: {error}") from error


def is_over(event: Any) -> bool:
    return bool(event.command_execution_status <= 0)  # negative if it failed


def is_reading(event: Any) -> bool:
    queue = event.command_queue
    return queue is not None and event.int_ptr in readings.get(queue.int_ptr, ())


def await_events(uses: Uses) -> None:
    """Makes the queue's next command wait for other queues' work on the operands."""
    queue = uses[0][0].queue
    with pyopencl() as cl:
        pending = [
            event
            for array, is_written in uses
            for event in tuple(array.events)
            if event.command_queue != queue
            and (is_written or not is_reading(event))
            and event.command_execution_status != cl.command_execution_status.COMPLETE
        ]
        # OpenCL requires this of an event that another queue waits for.
        for other in {event.command_queue for event in pending} - {None}:
            other.flush()
        if pending:
            cl.enqueue_marker(queue, wait_for=pending)


def note_reading(queue: Any, marker: Any) -> None:
    with readings_lock:
        unfinished = readings[queue.int_ptr]
        while unfinished and is_over(next(iter(unfinished.values()))):
            unfinished.popitem(last=False)
        unfinished[marker.int_ptr] = marker


def add_event(cl: Any, array: ArrayEvents, earlier: list[Any], marker: Any, writes: bool) -> None:
    """PyOpenCL's own method blocks when the list is long. This drops needless markers instead."""
    array.events.append(marker)
    for event in earlier:
        is_implied = event.command_queue == array.queue and (writes or is_reading(event))
        is_needless = is_implied or is_over(event)
        if event.command_type == cl.command_type.MARKER and is_needless:
            with suppress(ValueError):  # another thread has dropped it
                array.events.remove(event)


def record_events(uses: Uses) -> None:
    """Makes PyOpenCL's later work on the operands wait for the call that was just queued."""
    queue = uses[0][0].queue
    # Outputs come last, so an array that is both read and written counts as written.
    distinct = {id(array.events): (array, is_written) for array, is_written in uses}.values()
    with pyopencl() as cl:
        for writes in (False, True):
            arrays = [array for array, is_written in distinct if is_written == writes]
            if not arrays:
                continue
            # What another thread adds from now on may come after the marker.
            lists = [list(array.events) for array in arrays]
            marker = cl.enqueue_marker(queue)
            if not writes:
                note_reading(queue, marker)
            for array, earlier in zip(arrays, lists, strict=True):
                add_event(cl, array, earlier, marker, writes)
        queue.flush()


def wait_until(address: int, deadline: float) -> None:
    """For a queue's work so far, which a user event may hold up for ever."""
    with pyopencl() as cl:
        queue = cl.CommandQueue.from_int_ptr(address)
        marker = cl.enqueue_marker(queue)
        queue.flush()
        while not is_over(marker) and time.monotonic() < deadline:
            time.sleep(0.002)
