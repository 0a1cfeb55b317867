-- Format 2. Times are microseconds since 1970, by the database's clock.
--
-- Text cannot hold the character 0 here, so it is stored as the character 1 and "0", and the
-- character 1 as itself and "1". JSON has neither of them raw, so it is stored as it is.

CREATE TABLE sidecall.format (
    version  integer NOT NULL,
    store_id text NOT NULL,
    move_id  text  -- of the `sidecall ledger copy` that filled this store
);

-- Running totals, so that no bound needs a scan. `sessions` is the last number that a session was
-- given.
CREATE TABLE sidecall.totals (
    name  text PRIMARY KEY,
    value bigint NOT NULL DEFAULT 0
) WITH (fillfactor = 10);
INSERT INTO sidecall.totals (name) VALUES ('sessions'), ('prunings'), ('cache_entries'),
    ('cache_bytes'), ('counts'), ('result_bytes'), ('conversation_bytes');

CREATE SEQUENCE sidecall.entries;
-- Orders the rows of tables in which the oldest are removed first, or in which the newest one
-- counts.
CREATE SEQUENCE sidecall.places;

-- A process is alive until its lease expires. Each of its commits renews it.
CREATE TABLE sidecall.leases (
    session_id text PRIMARY KEY,
    expires_at bigint NOT NULL,
    commits    bigint NOT NULL,  -- the number of its last commit
    answer     bigint[]          -- what its last commit gave, in case that answer was lost
) WITH (fillfactor = 20);

-- One row for each process that has written to the ledger, numbered from 1 without holes.
CREATE TABLE sidecall.sessions (
    number  bigint PRIMARY KEY,
    id      text NOT NULL UNIQUE,
    started bigint NOT NULL,
    key_id  text,              -- tells keys apart; NULL without a key
    records bigint NOT NULL,   -- the length of its chain when it was last sealed
    head    bytea NOT NULL,    -- and the hash at that place
    closed  boolean NOT NULL,  -- whether the process ended in order, so no record may follow
    seal    bytea NOT NULL
);

-- The ledger. A call's records share an `entry`, and are ordered by `place`, then `time`. A record
-- is hashed before its entry has a number, so the id in its hash is its `place` alone. One that was
-- `copied` from a folder keeps the id that it had there: entry * 2^20 + place.
CREATE TABLE sidecall.records (
    entry      bigint NOT NULL,
    place      bigint NOT NULL,
    session    bigint NOT NULL,
    seq        bigint NOT NULL,  -- the place in the session's chain, from 1
    time       bigint NOT NULL,
    tool_key   bigint,           -- the keys of its labels, on the record that opens an entry
    call_key   bigint,
    run_key    bigint,
    thread_key bigint,
    user_key   bigint,
    agent_key  bigint,
    copied     boolean NOT NULL,
    outcome    text,             -- these four repeat what `events` says
    tool       text,
    run_id     text,
    call_id    text,
    invocation text COLLATE "C" NOT NULL,
    hash       bytea NOT NULL,
    events     text NOT NULL,    -- a JSON array
    PRIMARY KEY (entry, session, seq)
);
CREATE INDEX ON sidecall.records (invocation) WHERE place = 0;
CREATE INDEX ON sidecall.records (right(invocation, 8)) WHERE place = 0;
CREATE INDEX ON sidecall.records (time) WHERE place = 0;
CREATE INDEX ON sidecall.records (outcome, entry) WHERE outcome IS NOT NULL;
CREATE INDEX ON sidecall.records (tool_key, entry) WHERE tool_key IS NOT NULL;
CREATE INDEX ON sidecall.records (call_key) WHERE call_key IS NOT NULL;
CREATE INDEX ON sidecall.records (run_key, entry) WHERE run_key IS NOT NULL;
CREATE INDEX ON sidecall.records (thread_key, entry) WHERE thread_key IS NOT NULL;
CREATE INDEX ON sidecall.records (user_key, entry) WHERE user_key IS NOT NULL;
CREATE INDEX ON sidecall.records (agent_key, entry) WHERE agent_key IS NOT NULL;

-- The entries that have no final outcome on record: they run or wait, or their sidecar has died.
CREATE TABLE sidecall.unfinished (entry bigint PRIMARY KEY);

-- Stands for the pruned records `first` to `last` of a session; under session 0, for sessions.
CREATE TABLE sidecall.checkpoints (
    session bigint NOT NULL,
    first   bigint NOT NULL,
    last    bigint NOT NULL,
    head    bytea NOT NULL,  -- the hash of record `last`
    key_id  text,
    seal    bytea NOT NULL,
    PRIMARY KEY (session, first)
);

CREATE TABLE sidecall.approvals (
    entry        bigint NOT NULL,
    id           text PRIMARY KEY,
    invocation   text NOT NULL,
    session_id   text NOT NULL,
    keyed        boolean NOT NULL,  -- whether that session has a key
    mode         text NOT NULL,
    state        text NOT NULL,
    requested_at bigint NOT NULL,
    expires_at   bigint NOT NULL,
    fingerprint  text,
    definition   text NOT NULL,
    reason       text,
    answer       text,              -- JSON, like the next two
    call         text NOT NULL,
    guards       text NOT NULL,
    closed_at    bigint,            -- when it left the state `open`
    decision     bigint,            -- the place of the latest decision on a deferred request,
    decided      text,              -- the state that it led to,
    heard        boolean            -- and whether a host has heard of it
);
CREATE INDEX ON sidecall.approvals (entry);
CREATE INDEX ON sidecall.approvals (entry) WHERE state IN ('open', 'approved');
CREATE INDEX ON sidecall.approvals (fingerprint) WHERE state IN ('open', 'approved');
CREATE INDEX ON sidecall.approvals (expires_at) WHERE state IN ('open', 'approved');
CREATE INDEX ON sidecall.approvals (session_id) WHERE state = 'open';
CREATE INDEX ON sidecall.approvals (decision) WHERE decision IS NOT NULL;
CREATE INDEX ON sidecall.approvals (decision) WHERE decision IS NOT NULL AND NOT heard;
CREATE INDEX ON sidecall.approvals (closed_at, entry) WHERE closed_at IS NOT NULL;

-- The notifications of open requests. `target` is a digest of the address.
CREATE TABLE sidecall.notices (
    approval text NOT NULL REFERENCES sidecall.approvals ON DELETE CASCADE,
    target   text NOT NULL,
    tries    bigint NOT NULL,
    due_at   bigint,  -- NULL once it is sent or given up
    PRIMARY KEY (approval, target)
);

-- The sign-in links of `sidecall ui`, and the browser sessions that they have begun.
CREATE TABLE sidecall.credentials (
    digest      text PRIMARY KEY,  -- of the token, which is not stored
    name        text NOT NULL,
    is_session  boolean NOT NULL,
    sees_ledger boolean NOT NULL,
    created_at  bigint NOT NULL,
    expires_at  bigint NOT NULL
);
CREATE INDEX ON sidecall.credentials (name);

-- Where `sidecall ui` is reached. The table has at most one row.
CREATE TABLE sidecall.ui_address (
    only_row  integer PRIMARY KEY,
    url       text NOT NULL,
    is_public boolean NOT NULL
);

CREATE TABLE sidecall.cache (
    place      bigint NOT NULL UNIQUE,
    key        text PRIMARY KEY,
    stored_at  bigint NOT NULL,
    expires_at bigint NOT NULL,
    bytes      bigint NOT NULL,
    content    text,
    value      text NOT NULL
);
CREATE INDEX ON sidecall.cache (expires_at);

-- For max_calls. Each call gives its row a new place, so the lowest is the longest unused.
CREATE TABLE sidecall.counts (
    place bigint NOT NULL UNIQUE,
    key   text PRIMARY KEY,
    calls bigint NOT NULL
);

-- The calls that a later call may repeat. The ledger has each call's outcome.
CREATE TABLE sidecall.call_keys (
    place           bigint NOT NULL,
    key             text NOT NULL,
    invocation      text COLLATE "C" NOT NULL,
    needed_until    bigint NOT NULL,  -- its entry is not pruned before this
    definition      text NOT NULL,
    idempotency_key text NOT NULL,
    PRIMARY KEY (key, invocation)
);
CREATE INDEX ON sidecall.call_keys (invocation);

-- Results that may be asked for again, and that the ledger does not hold whole.
CREATE TABLE sidecall.results (
    place      bigint NOT NULL,
    invocation text COLLATE "C" PRIMARY KEY,
    bytes      bigint NOT NULL,  -- 0 once it has made room for newer ones
    content    text,
    value      text
);
CREATE INDEX ON sidecall.results (place) WHERE bytes > 0;

-- Conversations that have paused. `name` is a hash of the id, which is not stored.
CREATE TABLE sidecall.conversations (
    name       text PRIMARY KEY,
    touched_at bigint NOT NULL,
    bytes      bigint NOT NULL,
    holder     text,
    session_id text  -- the holder's
);
CREATE INDEX ON sidecall.conversations (touched_at);

CREATE TABLE sidecall.conversation_steps (
    place        bigint NOT NULL,
    conversation text NOT NULL REFERENCES sidecall.conversations ON DELETE CASCADE,
    sealed       bytea NOT NULL,  -- a nonce, then the step encrypted under the conversation's id
    PRIMARY KEY (conversation, place)
);

-- The deferred calls that a conversation waits for. Neither the conversation nor the call's entry
-- is removed before `needed_until`.
CREATE TABLE sidecall.conversation_waits (
    conversation text NOT NULL REFERENCES sidecall.conversations ON DELETE CASCADE,
    invocation   text COLLATE "C" NOT NULL,
    needed_until bigint NOT NULL
);
CREATE INDEX ON sidecall.conversation_waits (conversation);
CREATE INDEX ON sidecall.conversation_waits (invocation);

-- What each budget has been charged, for each value of its `per`.
CREATE TABLE sidecall.budget_accounts (
    account  text COLLATE "C" PRIMARY KEY,
    budget   text NOT NULL,
    per      text,
    max      numeric NOT NULL,
    "window" bigint,
    used     numeric NOT NULL,  -- the sum of its slots
    frees_at bigint NOT NULL    -- no earlier than the last of them does
) WITH (fillfactor = 70);
CREATE INDEX ON sidecall.budget_accounts (frees_at);

CREATE TABLE sidecall.budget_slots (
    account  text COLLATE "C" NOT NULL REFERENCES sidecall.budget_accounts ON DELETE CASCADE,
    slot     bigint NOT NULL,
    frees_at bigint NOT NULL,
    amount   numeric NOT NULL,
    PRIMARY KEY (account, slot)
) WITH (fillfactor = 70);

-- The tools that each run has used. `run` is the key of its label, or its thread's. Two sidecars may add the
-- same row at once, which is harmless, where a unique index would make one wait for the other.
CREATE TABLE sidecall.run_tools (
    run  bigint NOT NULL,
    tool text NOT NULL,
    tags text NOT NULL,
    time bigint NOT NULL
);
CREATE INDEX ON sidecall.run_tools (run);
CREATE INDEX ON sidecall.run_tools (time);

-- If logical replication publishes all tables, a table without a key can be changed only with this
-- setting.
ALTER TABLE sidecall.format REPLICA IDENTITY FULL;
ALTER TABLE sidecall.conversation_waits REPLICA IDENTITY FULL;
ALTER TABLE sidecall.run_tools REPLICA IDENTITY FULL;
