-- Format 1. Times are microseconds since 1970.

-- One row for each process that has written to the ledger, numbered from 1 without holes.
CREATE TABLE sessions (
    number  INTEGER PRIMARY KEY,
    id      TEXT NOT NULL,
    started INTEGER NOT NULL,
    key_id  TEXT,              -- tells keys apart; NULL without a key
    records INTEGER NOT NULL,  -- the length of its chain when it was last sealed
    head    BLOB NOT NULL,     -- and the hash at that place
    closed  INTEGER NOT NULL,  -- 1 if the process ended in order, so no record may follow
    seal    BLOB NOT NULL
) STRICT;

-- The ledger. `id` is the entry's number * 2^20 + the record's place in the entry, so a call's
-- records lie together, and a commit writes one page and no index.
CREATE TABLE records (
    id         INTEGER PRIMARY KEY,
    session    INTEGER NOT NULL,
    seq        INTEGER NOT NULL,  -- the place in the session's chain, from 1
    time       INTEGER NOT NULL,
    outcome    TEXT,              -- these four repeat what `events` says, for filters
    tool       TEXT,
    run_id     TEXT,
    call_id    TEXT,
    invocation TEXT NOT NULL,
    hash       BLOB NOT NULL,     -- of the previous hash and every other column
    events     TEXT NOT NULL      -- a JSON array
) STRICT;

-- Stands for the pruned records `first` to `last` of a session; under session 0, for sessions.
CREATE TABLE checkpoints (
    session INTEGER NOT NULL,
    first   INTEGER NOT NULL,
    last    INTEGER NOT NULL,
    head    BLOB NOT NULL,  -- the hash of record `last`
    key_id  TEXT,
    seal    BLOB NOT NULL,
    PRIMARY KEY (session, first)
) STRICT, WITHOUT ROWID;

-- What a block of 1,024 entries may hold, so that a search can skip it. Made from `records`.
CREATE TABLE summaries (
    block       INTEGER PRIMARY KEY,
    earliest    INTEGER NOT NULL,
    latest      INTEGER NOT NULL,
    least_id    BLOB NOT NULL,
    greatest_id BLOB NOT NULL,
    unsettled   BLOB NOT NULL,
    labels      BLOB NOT NULL
) STRICT;

CREATE TABLE approvals (
    entry        INTEGER NOT NULL,
    id           TEXT NOT NULL UNIQUE,
    invocation   TEXT NOT NULL,
    session_id   TEXT NOT NULL,
    keyed        INTEGER NOT NULL,  -- whether that session has a key
    mode         TEXT NOT NULL,
    state        TEXT NOT NULL,
    requested_at INTEGER NOT NULL,
    expires_at   INTEGER NOT NULL,
    fingerprint  TEXT,
    definition   TEXT NOT NULL,
    reason       TEXT,
    answer       TEXT,              -- JSON, like the next two
    call         TEXT NOT NULL,
    guards       TEXT NOT NULL
) STRICT;
CREATE INDEX approvals_by_entry ON approvals (entry);
CREATE INDEX approvals_by_invocation ON approvals (invocation);
CREATE INDEX approvals_live ON approvals (fingerprint) WHERE state IN ('open', 'approved');

CREATE TABLE cache (
    key        TEXT NOT NULL UNIQUE,
    stored_at  INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    bytes      INTEGER NOT NULL,
    content    TEXT,
    value      TEXT NOT NULL
) STRICT;
CREATE INDEX cache_by_expiry ON cache (expires_at);

-- For max_calls. A row is written anew at each call, so the lowest rowid is the longest unused.
CREATE TABLE counts (
    key   TEXT NOT NULL UNIQUE,
    calls INTEGER NOT NULL
) STRICT;

-- One row, so that no bound needs a scan.
CREATE TABLE totals (
    last_pruned_entry INTEGER NOT NULL,  -- an entry's number is never used again
    cache_entries     INTEGER NOT NULL,
    cache_bytes       INTEGER NOT NULL,
    counts            INTEGER NOT NULL
) STRICT;
INSERT INTO totals VALUES (0, 0, 0, 0);

CREATE TRIGGER cache_added AFTER INSERT ON cache BEGIN
    UPDATE totals SET cache_entries = cache_entries + 1, cache_bytes = cache_bytes + new.bytes;
END;
CREATE TRIGGER cache_removed AFTER DELETE ON cache BEGIN
    UPDATE totals SET cache_entries = cache_entries - 1, cache_bytes = cache_bytes - old.bytes;
END;
CREATE TRIGGER count_added AFTER INSERT ON counts BEGIN
    UPDATE totals SET counts = counts + 1;
END;
CREATE TRIGGER count_removed AFTER DELETE ON counts BEGIN
    UPDATE totals SET counts = counts - 1;
END;
