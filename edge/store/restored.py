"""What a station had sent after its last backup, once it has been restored from that backup.

Only the collector still has those records. They stay, but for those that the station has counted again.
"""

import json
import sqlite3

from .figures import LONGEST_EFFORT_SECONDS
from .records import COUNTS
from .replica import OWN, Replica
from .store import Store

_COUNTED_AGAIN = "counted again"
_LEAST_KEPT = 0.8  # of a card's catches: a card that shows fewer is another
_LOST = """id IN (
    SELECT id FROM received WHERE origin IN (SELECT value FROM json_each(:lost)) AND "table" = '{}')"""
_IS_NEW = f"EXISTS (SELECT 1 FROM received WHERE id = new.id AND origin = :key AND shared = {OWN})"
_WATCHED_AGAIN = f"""EXISTS (
    SELECT 1 FROM efforts AS new WHERE new.source = lost.source AND {_IS_NEW}
    AND new.time BETWEEN lost.time - {LONGEST_EFFORT_SECONDS} AND lost.time
    AND lost.time <= new.time + new.seconds)"""
_HAS_TWIN = f"""EXISTS (
    SELECT 1 FROM {{}} AS new WHERE new.source = lost.source AND new.time = lost.time AND {_IS_NEW})"""


def drop_what_was_counted_again(store: Store, replica: Replica) -> None:
    """Call it when `replica` lacks nothing."""
    keys = {"key": replica.key, "lost": json.dumps(list(replica.replaces))}

    def work(database: sqlite3.Connection) -> None:
        values = keys | {"cards": json.dumps(_cards_counted_again(database, keys))}
        on_those_cards = "IN (SELECT value FROM json_each(:cards))"
        for table, condition in {
            "events": f"card {on_those_cards} OR (kind != 'catch' AND {_WATCHED_AGAIN})",
            "efforts": _WATCHED_AGAIN,
            "cards": f"id {on_those_cards}",
            "looks": f"card IS NULL AND ({_HAS_TWIN.format('looks')} OR {_WATCHED_AGAIN})",
            "alerts": _HAS_TWIN.format("alerts"),
            "sources": "source IN (SELECT source FROM sources AS new WHERE " + _IS_NEW + ")",
        }.items():
            database.execute(
                f"DELETE FROM {table} AS lost WHERE {_LOST.format(table)} AND ({condition})", values
            )
        # These are kept, so that the card before theirs does not then pass for the last that was seen.
        database.execute(
            f"UPDATE looks SET problem = '{_COUNTED_AGAIN}' "
            f"WHERE {_LOST.format('looks')} AND card {on_those_cards} AND problem != '{_COUNTED_AGAIN}'",
            values,
        )
        # The station no longer knows of these episodes, and so will never end them.
        database.execute(
            f"UPDATE alerts SET ended = time WHERE {_LOST.format('alerts')} AND ended IS NULL", keys
        )

    store.write(work)


def _cards_counted_again(database: sqlite3.Connection, keys: dict[str, str]) -> list[int]:
    """Those whose photos the station has read again, or that it has photographed since."""
    rows = database.execute(
        f"""SELECT source, max(time), card, max({_HAS_TWIN.format("looks")}) OR EXISTS (
                SELECT 1 FROM looks AS new WHERE card = lost.card AND problem = '' AND NOT doubtful
                AND {_IS_NEW})
            FROM looks AS lost WHERE {_LOST.format("looks")} AND card IS NOT NULL GROUP BY card ORDER BY 2""",
        keys,
    ).fetchall()
    cards = [card for *_, card, again in rows if again]
    # A card that was hung after the backup is new to the station, which counts all that is on it.
    for source, (time, card) in {source: (time, card) for source, time, card, _ in rows}.items():
        found = database.execute(
            f"""SELECT (SELECT count(*) FROM events WHERE card = :card AND {COUNTS}),
                       (SELECT count(*) FROM events WHERE card = new.card AND time <= new.time AND {COUNTS})
                FROM looks AS new WHERE source = :source AND time > :time AND card IS NOT NULL AND {_IS_NEW}
                AND :card IN (SELECT id FROM cards WHERE {_LOST.format("cards")}) ORDER BY time LIMIT 1""",
            keys | {"source": source, "time": time, "card": card},
        ).fetchone()
        if found and found[1] >= _LEAST_KEPT * found[0]:
            cards.append(card)
    return cards
