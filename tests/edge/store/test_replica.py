"""Taking over and giving back, in orders that a broker gives only by chance."""

import pytest
from catches import Trap, empty_store

from pestwatch.edge.reports.tally import tally
from pestwatch.edge.store.records import Statement
from pestwatch.edge.store.replica import Replica, apply_revisions, give_back, rename_station
from pestwatch.edge.store.replication import Position, stretch_after
from pestwatch.edge.store.statements import state


@pytest.mark.parametrize("order", [(0, 1), (1, 0), (0,)])
def test_a_clones_verdict_does_not_outlast_its_taking_over(tmp_path, order):
    with empty_store(tmp_path / "station") as station, empty_store(tmp_path / "central") as central:
        trap = Trap(station)
        catches = trap.photo(0, 5)
        original = stretch_after(station, Position(), 100).revisions
        state(station, Statement(kind="rejected", event=catches[0]))
        trap.photo(1, 20)
        clone = stretch_after(station, Position(), 100).revisions

        apply_revisions(central, Replica("a", "north"), original)
        apply_revisions(central, Replica("b", "north", replaces=["a"]), clone)
        assert [row["count"] for row in tally(central).rows()] == [4, 20]
        give_back(central, "b", "a")
        rename_station(central, "b", "north", "north-b")
        refills = [
            (Replica("a", "north", twins=["b"]), original),
            (Replica("b", "north-b", twins=["a"]), clone),
        ]
        for replica, revisions in (refills[index] for index in order):
            apply_revisions(central, replica, revisions)
        assert [(row["source"], row["count"]) for row in tally(central).rows()] == [
            ("north/trap", 5),
            ("north-b/trap", 20),
        ]
