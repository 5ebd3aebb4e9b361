"""Sharing a few lanes among any number of threads. Work that waits for a lane goes into it together."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, TypeVar

Lane = TypeVar("Lane")
Item = TypeVar("Item")
Result = TypeVar("Result")


class _Ticket(Generic[Lane, Item, Result]):
    """A caller's place in the line. It ends with a result, or with a lane and the group to run in it."""

    item: Item
    result: Result
    lane: Lane

    def __init__(self, kind: Hashable, share: float) -> None:
        self.kind, self.share = kind, share
        self.group: list[_Ticket[Lane, Item, Result]] = []
        self.called = threading.Lock()  # which any thread may release, and is quicker than an Event
        self.called.acquire()


class Scheduler(Generic[Lane, Item, Result]):
    """It has no thread: the first caller of a group does the work of all. No lane ever waits for a group."""

    def __init__(self, lanes: Sequence[Lane]) -> None:
        self._lane_count = len(lanes)
        self._idle = list(lanes)  # the last used is taken first, so a lone camera keeps to one
        self._line: list[_Ticket[Lane, Item, Result]] = []
        self._lock, self._pausing = threading.Lock(), threading.Lock()

    def submit(
        self, run: Callable[[Lane, list[Item]], list[Result]], item: Item, kind: Hashable, share: float
    ) -> Result:
        """Items of one kind go to one `run`, for as long as their shares add up to 1 at most."""
        ticket = _Ticket[Lane, Item, Result](kind, share)
        ticket.item = item
        self._wait(ticket)
        if not ticket.group:
            return ticket.result
        try:
            return self._lead(ticket, run)
        finally:
            self._pass_on(ticket)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """It begins once no lane is at work. Later work waits."""
        tickets: list[_Ticket[Lane, Item, Result]] = []
        with self._pausing:
            try:
                for _ in range(self._lane_count):
                    self._wait(ticket := _Ticket[Lane, Item, Result](object(), 1))
                    tickets.append(ticket)
                yield
            finally:
                for ticket in tickets:
                    self._pass_on(ticket)

    def _wait(self, ticket: _Ticket[Lane, Item, Result]) -> None:
        with self._lock:
            if self._idle:
                ticket.lane, ticket.group = self._idle.pop(), [ticket]
                return
            self._line.append(ticket)
        try:
            ticket.called.acquire()
        except KeyboardInterrupt:
            self._withdraw(ticket)
            raise

    def _withdraw(self, ticket: _Ticket[Lane, Item, Result]) -> None:
        with self._lock:
            if ticket in self._line:
                self._line.remove(ticket)
                return
        if not ticket.group and not hasattr(ticket, "result"):
            ticket.called.acquire()  # another caller is at work on its item
        if ticket.group:
            self._pass_on(ticket)

    def _lead(
        self, ticket: _Ticket[Lane, Item, Result], run: Callable[[Lane, list[Item]], list[Result]]
    ) -> Result:
        if len(ticket.group) > 1:
            try:
                results = run(ticket.lane, [each.item for each in ticket.group])
            except Exception:  # whose fault it was shows when each runs alone
                for each in ticket.group:
                    each.kind = object()
            else:
                for each, result in zip(ticket.group[1:], results[1:], strict=True):
                    each.result = result
                    each.called.release()
                del ticket.group[1:]
                return results[0]
        return run(ticket.lane, [ticket.item])[0]

    def _pass_on(self, ticket: _Ticket[Lane, Item, Result]) -> None:
        """Its lane, to the head of the line. Those of its group who have no result go back there."""
        with self._lock:
            self._line[:0] = ticket.group[1:]
            ticket.group = []
            self._idle.append(ticket.lane)
            while self._line and self._idle:
                first, group, room = self._line[0], [], 1.0
                for each in self._line:
                    if each is first or (each.kind == first.kind and each.share <= room):
                        group.append(each)
                        room -= each.share
                self._line = [each for each in self._line if each not in group]
                first.lane, first.group = self._idle.pop(), group
                first.called.release()
