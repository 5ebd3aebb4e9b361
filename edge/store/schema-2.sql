-- Keeps observations, statements and conclusions apart. Columns are described in records.py.

-- Observations: each photo of a trap, and what each detector made of it.
CREATE TABLE receipts (
    id INTEGER PRIMARY KEY, source TEXT NOT NULL, time REAL NOT NULL, origin TEXT NOT NULL,
    doubtful INTEGER NOT NULL, received REAL NOT NULL, digest TEXT NOT NULL, path BLOB NOT NULL,
    clock_error REAL NOT NULL
);
CREATE INDEX receipts_by_source ON receipts (source);
CREATE INDEX receipts_repaired ON receipts (source) WHERE clock_error != 0;
CREATE INDEX receipts_by_digest ON receipts (digest) WHERE digest != '';
CREATE TABLE observations (
    photo INTEGER NOT NULL, detector TEXT NOT NULL, observation BLOB NOT NULL, PRIMARY KEY (photo, detector)
);

-- Statements.
CREATE TABLE statements (
    id INTEGER PRIMARY KEY, source TEXT NOT NULL, time REAL NOT NULL, step INTEGER NOT NULL, kind TEXT NOT NULL,
    event INTEGER, photo INTEGER, other_photo INTEGER, at REAL, text TEXT NOT NULL, box TEXT,
    undone INTEGER NOT NULL, former_box TEXT
);
CREATE INDEX statements_by_event ON statements (event) WHERE event IS NOT NULL;
CREATE INDEX statements_by_source ON statements (source, kind);
CREATE INDEX statements_by_step ON statements (step);
INSERT INTO statements
    SELECT id, coalesce(source, ''), corrections.time, id,
        CASE verdict WHEN 'relabelled' THEN 'named' WHEN 'undone' THEN 'cleared' ELSE verdict END,
        id, NULL, NULL, NULL, coalesce(corrections.label, ''), NULL, 0, NULL
    FROM corrections LEFT JOIN events USING (id);
INSERT INTO statements SELECT NULL, source, time, 0, 'card changed', NULL, NULL, NULL, time, '', NULL, 0, NULL
    FROM card_changes;
-- At a collector, a copied statement has the id that `received` holds for it.
UPDATE statements SET id = coalesce((
    SELECT said.id FROM received AS about JOIN received AS said USING (origin, record)
    WHERE about.id = statements.event AND said."table" = 'corrections'
), id);
UPDATE received SET "table" = 'statements' WHERE "table" = 'corrections';
UPDATE statements SET step = id;

-- Conclusions.
ALTER TABLE cards ADD COLUMN hung REAL;
ALTER TABLE looks ADD COLUMN truncated INTEGER NOT NULL DEFAULT 0;
ALTER TABLE looks ADD COLUMN file TEXT NOT NULL DEFAULT '';
ALTER TABLE efforts ADD COLUMN truncated INTEGER NOT NULL DEFAULT 0;
ALTER TABLE alerts ADD COLUMN withdrawn INTEGER NOT NULL DEFAULT 0;
ALTER TABLE events ADD COLUMN since REAL;
ALTER TABLE events ADD COLUMN photo INTEGER;
ALTER TABLE events ADD COLUMN learnt_label TEXT;
ALTER TABLE events ADD COLUMN user_label TEXT;
ALTER TABLE events ADD COLUMN verdict TEXT;
ALTER TABLE events ADD COLUMN same_as INTEGER;
UPDATE events SET (user_label, verdict) = (
    SELECT label, CASE WHEN verdict IN ('confirmed', 'rejected') THEN verdict END
    FROM corrections WHERE id = coalesce(events.visit, events.id)
) WHERE coalesce(visit, id) IN (SELECT id FROM corrections);
CREATE INDEX looks_by_card ON looks (card, time) WHERE card IS NOT NULL AND problem = '' AND NOT doubtful;
UPDATE events SET since = coalesce((
    SELECT max(time) FROM looks WHERE card = events.card AND time < events.time AND problem = '' AND NOT doubtful
), time) WHERE kind = 'catch' AND NOT undated;
DROP TABLE corrections;
DROP TABLE card_changes;
-- The trap counter's name for each catch: the photo and the row of its first box.
CREATE TABLE catch_keys (
    photo INTEGER NOT NULL, "row" INTEGER NOT NULL, event INTEGER NOT NULL, PRIMARY KEY (photo, "row")
) WITHOUT ROWID;

DROP INDEX events_to_tally;
CREATE INDEX catch_keys_by_event ON catch_keys (event);
CREATE INDEX events_by_same ON events (same_as) WHERE same_as IS NOT NULL;
-- Holds all that a report reads, in the order that it is read; the expressions are LABEL and COUNTS.
CREATE INDEX events_to_count ON events (
    kind, source, coalesce(user_label, learnt_label, label), place, direction, time, since, undated, doubtful,
    dwell_seconds
) WHERE (same_as IS NULL AND coalesce(
    verdict = 'confirmed', user_label IS NOT NULL OR (NOT withdrawn AND learnt_label IS NOT 'not an insect')
));
CREATE INDEX looks_truncated ON looks (source, time) WHERE truncated;
CREATE INDEX looks_doubtful ON looks (source, time) WHERE doubtful;
CREATE INDEX cards_by_source ON cards (source, time);
CREATE INDEX alerts_by_source ON alerts (source, rule);
CREATE INDEX photos_by_source ON photos (source);

-- Which folder, file or address is which source, and whether the user gave the name.
CREATE TABLE places (
    place TEXT NOT NULL, mode TEXT NOT NULL, source TEXT NOT NULL, named INTEGER NOT NULL, PRIMARY KEY (place, mode)
) WITHOUT ROWID;
ALTER TABLE files ADD COLUMN opening TEXT NOT NULL DEFAULT '';
-- A note is of one source, or with none, of the store. Unless a key's columns come first, SQLite 3.40's
-- quick_check reports damage.
CREATE TABLE new_notes (
    key TEXT NOT NULL, source TEXT NOT NULL DEFAULT '', value TEXT NOT NULL, PRIMARY KEY (key, source)
) WITHOUT ROWID;
WITH prefixes (prefix, name) AS (
    VALUES ('regions of ', 'regions'), ('drawn regions of ', 'drawn regions'), ('recount ', 'loss')
)
INSERT INTO new_notes SELECT coalesce(name, key), coalesce(substr(key, length(prefix) + 1), ''), value
    FROM notes LEFT JOIN prefixes ON key GLOB prefix || '*';
DROP TABLE notes;
ALTER TABLE new_notes RENAME TO notes;
CREATE INDEX files_by_digest ON files (digest);
INSERT INTO notes (key, value) SELECT 'from version 1', 'true' FROM sources LIMIT 1;

-- Replication. A revision's random mark tells a restored store's history from the one that was lost.
ALTER TABLE feed RENAME TO revisions;
ALTER TABLE revisions ADD COLUMN mark INTEGER NOT NULL DEFAULT 0;
ALTER TABLE received ADD COLUMN mark INTEGER DEFAULT 0;
ALTER TABLE received ADD COLUMN shared INTEGER NOT NULL DEFAULT 0;
ALTER TABLE received DROP COLUMN revision;
UPDATE revisions SET "table" = 'statements' WHERE "table" = 'corrections';
INSERT INTO revisions SELECT NULL, 'statements', id, random() FROM statements WHERE kind = 'card changed';
INSERT INTO revisions SELECT NULL, 'events', id, random() FROM events WHERE coalesce(since, user_label, verdict) IS NOT NULL;

-- No look at a card is later than this, so that a report of the last weeks passes over years of cards.
CREATE TABLE cards_seen (
    source TEXT NOT NULL, card INTEGER NOT NULL, until REAL NOT NULL, PRIMARY KEY (source, card)
) WITHOUT ROWID;
INSERT INTO cards_seen SELECT source, card, max(time) FROM looks WHERE card IS NOT NULL GROUP BY source, card;
CREATE TRIGGER look_added AFTER INSERT ON looks WHEN new.card IS NOT NULL BEGIN
    INSERT INTO cards_seen VALUES (new.source, new.card, new.time)
    ON CONFLICT (source, card) DO UPDATE SET until = max(until, new.time);
END;
CREATE TRIGGER look_changed AFTER UPDATE ON looks WHEN new.card IS NOT NULL BEGIN
    INSERT INTO cards_seen VALUES (new.source, new.card, new.time)
    ON CONFLICT (source, card) DO UPDATE SET until = max(until, new.time);
END;

-- Naming: what each catch's or visit's crop looks like (empty if it is gone), and the examples of --names.
CREATE TABLE features (event INTEGER PRIMARY KEY, vector BLOB NOT NULL);
CREATE TABLE names_files (content BLOB NOT NULL);
