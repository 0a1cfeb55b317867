-- Format 2 adds tables and columns to format 1, and changes nothing that it had stored.

-- When a request left the state `open`. Format 1 did not say, so its requests go by when they were made.
ALTER TABLE approvals ADD COLUMN closed_at INTEGER;
UPDATE approvals SET closed_at = requested_at WHERE state != 'open';
CREATE INDEX approvals_closed ON approvals (closed_at, entry) WHERE closed_at IS NOT NULL;
CREATE INDEX approvals_open ON approvals (entry) WHERE state = 'open' AND mode != 'wait';

-- The notifications of open requests. `target` is a digest of the address.
CREATE TABLE notices (
    approval TEXT NOT NULL,
    target   TEXT NOT NULL,
    tries    INTEGER NOT NULL,
    due_at   INTEGER,  -- NULL once it is sent or given up
    PRIMARY KEY (approval, target)
) STRICT, WITHOUT ROWID;

-- The sign-in links of `sidecall ui`, and the browser sessions that they have begun.
CREATE TABLE credentials (
    digest      TEXT PRIMARY KEY,  -- of the token
    name        TEXT NOT NULL,
    is_session  INTEGER NOT NULL,
    sees_ledger INTEGER NOT NULL,
    created_at  INTEGER NOT NULL,
    expires_at  INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX credentials_by_name ON credentials (name);

-- Where `sidecall ui` is reached. The table has at most one row.
CREATE TABLE ui_address (
    only_row  INTEGER PRIMARY KEY,
    url       TEXT NOT NULL,
    is_public INTEGER NOT NULL
) STRICT;

-- The calls that a later call may repeat: by `once`, by a `callKey`, or as an equal approved call.
-- The ledger has each call's outcome.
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

-- The deferred calls that a conversation waits for. Neither the conversation nor the call's entry
-- is removed before `needed_until`.
CREATE TABLE conversation_waits (
    conversation TEXT NOT NULL,
    invocation   TEXT NOT NULL,
    needed_until INTEGER NOT NULL
) STRICT;
CREATE INDEX waits_by_conversation ON conversation_waits (conversation);
CREATE INDEX waits_by_invocation ON conversation_waits (invocation);

-- What each budget has been charged, for each value of its `per`. Amounts are decimal text.
CREATE TABLE budget_accounts (
    account  TEXT PRIMARY KEY,
    budget   TEXT NOT NULL,
    per      TEXT,
    max      TEXT NOT NULL,
    window   INTEGER,
    used     TEXT NOT NULL,    -- the sum of its slots
    frees_at INTEGER NOT NULL  -- when the last of them does
) STRICT, WITHOUT ROWID;
CREATE INDEX budget_accounts_by_expiry ON budget_accounts (frees_at);

CREATE TABLE budget_slots (
    account  TEXT NOT NULL,
    slot     INTEGER NOT NULL,
    frees_at INTEGER NOT NULL,
    amount   TEXT NOT NULL,
    PRIMARY KEY (account, slot)
) STRICT, WITHOUT ROWID;

-- The tools that each run has used. `run` is the key of the run's label.
CREATE TABLE run_tools (
    run  INTEGER NOT NULL,
    tool TEXT NOT NULL,
    tags TEXT NOT NULL,
    time INTEGER NOT NULL,
    PRIMARY KEY (run, tool, tags)
) STRICT, WITHOUT ROWID;

-- The blocks of entries in which a run, a thread, a user or an agent appears. Made from `records`.
CREATE TABLE labels (
    label INTEGER NOT NULL,
    block INTEGER NOT NULL,
    PRIMARY KEY (label, block)
) STRICT, WITHOUT ROWID;

-- This table has a row once `sidecall ledger copy` has begun to move this state.
CREATE TABLE moved (
    url      TEXT NOT NULL,
    store_id TEXT NOT NULL,
    move_id  TEXT NOT NULL
) STRICT;

CREATE VIEW needed_entries AS
    SELECT invocation, needed_until FROM call_keys
    UNION ALL SELECT invocation, needed_until FROM conversation_waits;

ALTER TABLE totals ADD COLUMN result_bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE totals ADD COLUMN conversation_bytes INTEGER NOT NULL DEFAULT 0;
ALTER TABLE totals ADD COLUMN indexed_blocks INTEGER NOT NULL DEFAULT 0;
ALTER TABLE totals ADD COLUMN prunings INTEGER NOT NULL DEFAULT 0;

CREATE TRIGGER account_removed AFTER DELETE ON budget_accounts BEGIN
    DELETE FROM budget_slots WHERE account = old.account;
END;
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
    DELETE FROM notices WHERE approval = old.id;
END;
CREATE TRIGGER conversation_removed AFTER DELETE ON conversations BEGIN
    DELETE FROM conversation_steps WHERE conversation = old.name;
    DELETE FROM conversation_waits WHERE conversation = old.name;
    UPDATE totals SET conversation_bytes = conversation_bytes - old.bytes;
END;
