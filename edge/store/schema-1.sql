-- The tables down to `alerts` are the records of records.py, column for column. Times are Unix seconds.
CREATE TABLE sources (
    id INTEGER PRIMARY KEY, source TEXT NOT NULL, mode TEXT NOT NULL, classes TEXT NOT NULL
);
CREATE TABLE cards (
    id INTEGER PRIMARY KEY, source TEXT NOT NULL, time REAL NOT NULL, label TEXT NOT NULL,
    coverage REAL NOT NULL, saturated INTEGER NOT NULL, withdrawn INTEGER NOT NULL, doubtful INTEGER NOT NULL
);
CREATE TABLE looks (
    id INTEGER PRIMARY KEY, source TEXT NOT NULL, time REAL NOT NULL, card INTEGER, problem TEXT NOT NULL,
    counts TEXT, doubtful INTEGER NOT NULL
);
CREATE INDEX looks_by_time ON looks (source, time);
CREATE TABLE efforts (
    id INTEGER PRIMARY KEY, source TEXT NOT NULL, time REAL NOT NULL, seconds REAL NOT NULL,
    doubtful INTEGER NOT NULL
);
CREATE INDEX efforts_by_time ON efforts (source, time);
CREATE TABLE events (
    id INTEGER PRIMARY KEY, source TEXT NOT NULL, kind TEXT NOT NULL, time REAL NOT NULL, label TEXT NOT NULL,
    score REAL NOT NULL, x0 REAL NOT NULL, y0 REAL NOT NULL, x1 REAL NOT NULL, y1 REAL NOT NULL,
    model TEXT NOT NULL, card INTEGER, visit INTEGER, place TEXT NOT NULL, direction TEXT NOT NULL,
    dwell_seconds REAL, undated INTEGER NOT NULL, doubtful INTEGER NOT NULL, withdrawn INTEGER NOT NULL
);
-- Holds all that a report reads, in the order that it is read.
CREATE INDEX events_to_tally ON events (
    kind, source, label, place, direction, time, undated, doubtful, dwell_seconds, withdrawn
) WHERE NOT withdrawn;
CREATE INDEX events_by_time ON events (time) WHERE visit IS NULL;
CREATE INDEX events_by_card ON events (card) WHERE card IS NOT NULL;
CREATE INDEX events_by_visit ON events (visit) WHERE visit IS NOT NULL;
CREATE TABLE corrections (
    id INTEGER PRIMARY KEY, time REAL NOT NULL, verdict TEXT NOT NULL, label TEXT
);
CREATE TABLE alerts (
    id INTEGER PRIMARY KEY, source TEXT NOT NULL, time REAL NOT NULL, kind TEXT NOT NULL, rule TEXT NOT NULL,
    message TEXT NOT NULL, ended REAL, doubtful INTEGER NOT NULL
);

-- Which record changed, in order.
CREATE TABLE feed (revision INTEGER PRIMARY KEY, "table" TEXT NOT NULL, record INTEGER NOT NULL);
-- On a collector: the id here of each station's record, and the revision last applied to it.
CREATE TABLE received (
    id INTEGER PRIMARY KEY, origin TEXT NOT NULL, "table" TEXT NOT NULL, record INTEGER NOT NULL,
    revision INTEGER NOT NULL, UNIQUE (origin, "table", record)
);

CREATE TABLE memory (owner TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (owner, key));
CREATE TABLE files (
    owner TEXT NOT NULL, digest TEXT NOT NULL, stamp TEXT NOT NULL, name TEXT NOT NULL, time REAL,
    frames INTEGER NOT NULL, finished INTEGER NOT NULL, PRIMARY KEY (owner, digest, stamp)
) WITHOUT ROWID;
CREATE TABLE photos (
    id INTEGER PRIMARY KEY, source TEXT NOT NULL, time REAL NOT NULL, width INTEGER NOT NULL,
    height INTEGER NOT NULL, boxes TEXT NOT NULL
);
CREATE TABLE card_changes (source TEXT NOT NULL, time REAL NOT NULL, PRIMARY KEY (source, time)) WITHOUT ROWID;
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
