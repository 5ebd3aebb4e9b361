import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import NamedTuple

import pytest
from rtsp import wait_until

from pestwatch.edge.engines.gpu.scheduler import Scheduler


class Item(NamedTuple):
    number: int
    kind: str = "frame"
    share: float = 0.25
    is_bad: bool = False


class Bench:
    """A scheduler whose work is to give each item's number back."""

    def __init__(self, lanes):
        self.scheduler = Scheduler(range(lanes))
        self.groups, self.busy, self.clashes = [], set(), 0
        self.during = lambda items: None

    def run(self, lane, items):
        self.clashes += lane in self.busy
        self.busy.add(lane)
        try:
            self.groups.append(items)
            self.during(items)
            if bad := [item.number for item in items if item.is_bad]:
                raise ValueError(bad[0])
            return [item.number for item in items]
        finally:
            self.busy.discard(lane)

    def submit(self, item):
        return self.scheduler.submit(self.run, item, item.kind, item.share)

    @contextmanager
    def lined_up(self, items):
        """Their futures, once they wait in this order. They go on when the block ends."""
        with ThreadPoolExecutor(len(items)) as pool, self.scheduler.paused():
            futures = []
            for item in items:
                futures.append(pool.submit(self.submit, item))
                while len(self.scheduler._line) < len(futures):
                    time.sleep(0.0002)
            yield futures

    @property
    def numbers(self):
        return [[item.number for item in group] for group in self.groups]


def random_items(seed, count, bad_share=0.0):
    dice = random.Random(seed)
    return [
        Item(number, dice.choice("abb"), dice.choice((1 / 16, 0.25, 0.25, 3)), dice.random() < bad_share)
        for number in range(count)
    ]


def test_a_lone_item_runs_at_once_in_its_own_thread_and_the_same_lane():
    scheduler = Scheduler(range(3))
    seen = {scheduler.submit(lambda lane, _: [(lane, threading.get_ident())], n, "a", 0.1) for n in range(5)}
    assert seen == {(2, threading.get_ident())}


def test_items_that_wait_share_a_run_with_their_kind():
    bench = Bench(1)
    with bench.lined_up([Item(number, kind) for number, kind in enumerate("abaaaab")]) as futures:
        pass
    assert [future.result() for future in futures] == list(range(7))
    assert bench.numbers == [[0, 2, 3, 4], [1, 6], [5]]


@pytest.mark.parametrize("seed", range(10))
def test_the_oldest_item_always_goes_next(seed):
    bench = Bench(1)
    with bench.lined_up(random_items(seed, 20)):
        pass
    waiting = list(range(20))
    for numbers in bench.numbers:
        assert numbers[0] == waiting[0] and numbers == sorted(numbers)
        waiting = [number for number in waiting if number not in numbers]
    assert not waiting


@pytest.mark.parametrize("seed", range(12))
def test_each_caller_gets_its_own_result_or_its_own_error_even_across_pauses(seed):
    bench, items = Bench(1 + seed % 3), random_items(seed, 200, bad_share=0.1 * (seed % 2))
    bench.during = lambda group: time.sleep(group[0].number % 3 / 5000)

    def pause():
        with bench.scheduler.paused():
            before = len(bench.groups)
            time.sleep(0.001)
            return not bench.busy and len(bench.groups) == before

    with ThreadPoolExecutor(12) as pool:
        futures, pauses = [], []
        for item in items:
            futures.append(pool.submit(bench.submit, item))
            pauses += [pool.submit(pause), pool.submit(pause)] if item.number % 50 == 25 else []
    assert all(each.result() for each in pauses) and not bench.clashes
    for item, future in zip(items, futures, strict=True):
        assert (future.exception().args[0] if item.is_bad else future.result()) == item.number
    good_groups = [group for group in bench.groups if not any(item.is_bad for item in group)]
    assert sorted(item for group in good_groups for item in group) == [i for i in items if not i.is_bad]
    assert max(map(len, good_groups)) > 1
    for group in bench.groups:
        assert len({item.kind for item in group}) == 1
        assert len(group) == 1 or sum(item.share for item in group) <= 1


def test_an_interrupted_caller_leaves_its_group_to_the_others():
    bench = Bench(1)

    def interrupt(items):
        if items[0].number == 0:
            raise KeyboardInterrupt

    bench.during = interrupt
    with bench.lined_up([Item(0), Item(1), Item(2)]) as futures:
        pass
    assert isinstance(futures[0].exception(), KeyboardInterrupt)
    assert [future.result() for future in futures[1:]] == [1, 2]


def test_ctrl_c_in_the_line_costs_no_lane():
    bench, may_end = Bench(1), threading.Event()
    bench.during = lambda _: may_end.wait(60)

    def press_ctrl_c():
        wait_until(lambda: bench.scheduler._line)
        time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with ThreadPoolExecutor(2) as pool:
        pool.submit(bench.submit, Item(0))
        wait_until(lambda: bench.busy)
        pool.submit(press_ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            bench.submit(Item(1))
        may_end.set()
    signal.signal(signal.SIGINT, before)
    assert bench.submit(Item(2)) == 2 and bench.numbers == [[0], [2]]
