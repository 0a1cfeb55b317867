-- Format 2 adds tables to format 1, and changes none of its rows.

-- The calls that a later one may repeat: by `once`, by a `callKey`, or as an equal approved call.
-- What became of each is in the ledger.
CREATE TABLE call_keys (
    place           INTEGER PRIMARY KEY AUTOINCREMENT,
    key             TEXT NOT NULL,
    invocation      TEXT NOT NULL,
    needed_until    INTEGER NOT NULL,  -- its entry is not pruned before this
    definition      TEXT NOT NULL,
    idempotency_key TEXT NOT NULL
) STRICT;
CREATE INDEX call_keys_by_key ON call_keys (key);
CREATE INDEX call_keys_by_invocation ON call_keys (invocation);

-- Results that may be asked for again, and that the ledger does not hold whole.
CREATE TABLE results (
    invocation TEXT NOT NULL UNIQUE,
    bytes      INTEGER NOT NULL,  -- 0 once it has made room for newer ones
    content    TEXT,
    value      TEXT
) STRICT;
CREATE INDEX results_kept ON results ((bytes > 0));

-- The latest decision on each deferred request, in the order in which they were made.
CREATE TABLE decisions (
    number   INTEGER PRIMARY KEY AUTOINCREMENT,
    approval TEXT NOT NULL UNIQUE,
    outcome  TEXT NOT NULL,
    heard    INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX decisions_unheard ON decisions (number) WHERE NOT heard;
INSERT INTO decisions (approval, outcome)
    SELECT id, state FROM approvals WHERE mode = 'defer' AND state NOT IN ('open', 'used')
    ORDER BY entry;

-- Conversations that have paused. `name` is a hash of the id, which is not stored.
CREATE TABLE conversations (
    name       TEXT NOT NULL UNIQUE,
    touched_at INTEGER NOT NULL,
    bytes      INTEGER NOT NULL,
    holder     TEXT,
    session_id TEXT  -- the holder's
) STRICT;
CREATE INDEX conversations_by_age ON conversations (touched_at);

CREATE TABLE conversation_steps (
    place        INTEGER PRIMARY KEY,
    conversation TEXT NOT NULL,
    sealed       BLOB NOT NULL  -- a nonce, then the step encrypted under the conversation's id
) STRICT;
CREATE INDEX steps_by_conversation ON conversation_steps (conversation);

-- The deferred calls that a conversation waits for. Neither is removed before `needed_until`.
CREATE TABLE conversation_waits (
    conversation TEXT NOT NULL,
    invocation   TEXT NOT NULL,
    needed_until INTEGER NOT NULL
) STRICT;
CREATE INDEX waits_by_conversation ON conversation_waits (conversation);
CREATE INDEX waits_by_invocation ON conversation_waits (invocation);

CREATE VIEW needed_entries AS
    SELECT invocation, needed_until FROM call_keys
    UNION ALL SELECT invocation, needed_until FROM conversation_waits;

ALTER TABLE totals ADD COLUMN result_bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE totals ADD COLUMN conversation_bytes INTEGER NOT NULL DEFAULT 0;

CREATE TRIGGER entry_removed AFTER DELETE ON records WHEN old.tool IS NOT NULL BEGIN
    DELETE FROM call_keys WHERE invocation = old.invocation;
    UPDATE totals SET result_bytes = result_bytes - results.bytes
        FROM results WHERE results.invocation = old.invocation;
    DELETE FROM results WHERE invocation = old.invocation;
END;
CREATE TRIGGER approval_decided AFTER UPDATE OF state ON approvals
WHEN new.mode = 'defer' AND new.state != 'used' BEGIN
    DELETE FROM decisions WHERE approval = new.id;
    INSERT INTO decisions (approval, outcome) SELECT new.id, new.state WHERE new.state != 'open';
END;
CREATE TRIGGER approval_removed AFTER DELETE ON approvals BEGIN
    DELETE FROM decisions WHERE approval = old.id;
END;
CREATE TRIGGER conversation_removed AFTER DELETE ON conversations BEGIN
    DELETE FROM conversation_steps WHERE conversation = old.name;
    DELETE FROM conversation_waits WHERE conversation = old.name;
    UPDATE totals SET conversation_bytes = conversation_bytes - old.bytes;
END;
