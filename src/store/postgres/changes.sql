-- What each kind of change does. `commit` has taken its locks, and each statement here sees all that
-- was committed before. The codes are 0 for done, 1 for unknown, 2 for conflict and 3 for full.

CREATE FUNCTION sidecall.add_to_total(total text, amount numeric) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    sum bigint;
BEGIN
    UPDATE sidecall.totals SET value = value + coalesce(amount, 0) WHERE name = total RETURNING value INTO sum;
    RETURN sum;
END $$;

CREATE FUNCTION sidecall.texts(list jsonb) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN RETURN ARRAY(SELECT jsonb_array_elements_text(list)); END $$;

CREATE FUNCTION sidecall.apply(change jsonb, sender text, clock bigint) RETURNS integer
LANGUAGE plpgsql AS $$
BEGIN
    CASE change->>'kind'
    WHEN 'add_approval' THEN RETURN sidecall.admit_approval(change);
    WHEN 'set_approval' THEN RETURN sidecall.set_approval(change, clock);
    WHEN 'mark_heard_up_to' THEN
        UPDATE sidecall.approvals SET heard = true WHERE decision <= (change->>'number')::bigint AND NOT heard;
    WHEN 'mark_heard' THEN
        UPDATE sidecall.approvals SET heard = true WHERE id = change->>'approval' AND NOT heard;
    WHEN 'cache' THEN PERFORM sidecall.cache_result(change, clock);
    WHEN 'keep_result' THEN PERFORM sidecall.keep_result(change);
    WHEN 'count' THEN RETURN sidecall.count_call(change);
    WHEN 'uncount' THEN
        UPDATE sidecall.counts SET calls = greatest(calls - 1, 0) WHERE key = change->>'key';
    WHEN 'take_keys' THEN RETURN sidecall.take_keys(change, clock);
    WHEN 'release_keys' THEN
        DELETE FROM sidecall.call_keys
        WHERE key = ANY (sidecall.texts(change->'keys')) AND invocation = change->>'invocation';
    WHEN 'add_conversation' THEN RETURN sidecall.add_conversation(change, clock);
    WHEN 'hold_conversation' THEN RETURN sidecall.hold_conversation(change, sender, clock);
    WHEN 'add_step' THEN RETURN sidecall.add_step(change, sender, clock);
    WHEN 'release_conversation' THEN PERFORM sidecall.release_conversation(change, clock);
    WHEN 'spend' THEN RETURN sidecall.spend(change, clock);
    WHEN 'prune' THEN RETURN sidecall.prune(change);
    WHEN 'remove_unused' THEN RETURN sidecall.remove_unused((change->>'before')::bigint, clock);
    END CASE;
    RETURN 0;
END $$;

-- Approvals. `commit` adds the row itself, once the request's entry has its number.

CREATE FUNCTION sidecall.admit_approval(change jsonb) RETURNS integer
LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM sidecall.approvals
               WHERE fingerprint = change->'row'->>'fingerprint' AND state IN ('open', 'approved')) THEN
        RETURN 2;
    END IF;
    IF (SELECT count(*) FROM sidecall.approvals WHERE state IN ('open', 'approved'))
       >= (change->>'most_live')::bigint THEN
        RETURN 3;
    END IF;
    NOTIFY sidecall;
    RETURN 0;
END $$;

-- The lock on approvals is held until the commit, so decisions are numbered in the order of commits.
CREATE FUNCTION sidecall.set_approval(change jsonb, clock bigint) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    new_state text := change->'to'->>'state';
BEGIN
    UPDATE sidecall.approvals SET state = new_state, answer = change->'to'->>'answer'
    WHERE id = change->>'id' AND state = change->'from'->>'state'
      AND answer IS NOT DISTINCT FROM change->'from'->>'answer'
      AND (expires_at > clock OR NOT (change->>'must_be_unexpired')::boolean);
    IF NOT FOUND THEN
        RETURN 2;
    END IF;
    IF new_state <> 'used' THEN
        UPDATE sidecall.approvals
        SET decision = CASE WHEN new_state <> 'open' THEN nextval('sidecall.places') END,
            decided = new_state, heard = false
        WHERE id = change->>'id' AND mode = 'defer';
        NOTIFY sidecall;
    END IF;
    RETURN 0;
END $$;

-- The cache, whole results and counts.

CREATE FUNCTION sidecall.uncache(keys text[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    gone record;
BEGIN
    WITH removed AS (DELETE FROM sidecall.cache WHERE key = ANY (keys) RETURNING bytes)
    SELECT count(*) AS entries, sum(bytes) AS bytes INTO gone FROM removed;
    IF gone.entries > 0 THEN
        PERFORM sidecall.add_to_total('cache_entries', -gone.entries);
        PERFORM sidecall.add_to_total('cache_bytes', -gone.bytes);
    END IF;
END $$;

CREATE FUNCTION sidecall.cache_result(change jsonb, clock bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    size bigint := change->'result'->>'bytes';
BEGIN
    PERFORM sidecall.uncache((change->>'key') || ARRAY(
        SELECT key FROM sidecall.cache WHERE expires_at <= clock ORDER BY expires_at LIMIT 16));
    INSERT INTO sidecall.cache VALUES (nextval('sidecall.places'), change->>'key', clock,
        sidecall.later(clock, (change->>'ttl')::bigint), size, change->'result'->>'content',
        change->'result'->>'value');
    PERFORM sidecall.add_to_total('cache_entries', 1), sidecall.add_to_total('cache_bytes', size);
    WHILE EXISTS (SELECT FROM sidecall.cache) AND EXISTS (
        SELECT FROM sidecall.totals
        WHERE name = 'cache_entries' AND value > (change->>'most_entries')::bigint
           OR name = 'cache_bytes' AND value > (change->>'most_bytes')::bigint)
    LOOP
        PERFORM sidecall.uncache(ARRAY(SELECT key FROM sidecall.cache ORDER BY place LIMIT 1));
    END LOOP;
END $$;

CREATE FUNCTION sidecall.keep_result(change jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    size   bigint := change->'result'->>'bytes';
    total  bigint;
    oldest record;
BEGIN
    INSERT INTO sidecall.results VALUES (nextval('sidecall.places'), change->>'invocation', size,
        change->'result'->>'content', change->'result'->>'value') ON CONFLICT DO NOTHING;
    total := sidecall.add_to_total('result_bytes', CASE WHEN FOUND THEN size END);
    WHILE total > (change->>'most_bytes')::bigint LOOP
        SELECT invocation, bytes INTO oldest FROM sidecall.results WHERE bytes > 0 ORDER BY place LIMIT 1;
        EXIT WHEN NOT FOUND;
        UPDATE sidecall.results SET bytes = 0, content = NULL, value = NULL WHERE invocation = oldest.invocation;
        total := sidecall.add_to_total('result_bytes', -oldest.bytes);
    END LOOP;
END $$;

-- A count that has reached its `max` gets a new place too, so that it is not forgotten while it refuses.
CREATE FUNCTION sidecall.count_call(change jsonb) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    made    bigint := (SELECT calls FROM sidecall.counts WHERE key = change->>'key');
    allowed boolean := coalesce(made, 0) < (change->>'max')::bigint;
BEGIN
    INSERT INTO sidecall.counts
    VALUES (nextval('sidecall.places'), change->>'key', coalesce(made, 0) + allowed::integer)
    ON CONFLICT (key) DO UPDATE SET place = excluded.place, calls = excluded.calls;
    IF made IS NULL THEN
        IF sidecall.add_to_total('counts', 1) > (change->>'most_counts')::bigint THEN
            DELETE FROM sidecall.counts WHERE place = (SELECT min(place) FROM sidecall.counts);
            PERFORM sidecall.add_to_total('counts', -1);
        END IF;
    END IF;
    RETURN CASE WHEN allowed THEN 0 ELSE 3 END;
END $$;

-- Call keys.

CREATE FUNCTION sidecall.take_keys(claim jsonb, clock bigint) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    keys     text[] := sidecall.texts(claim->'keys');
    claimant text := claim->>'invocation_id';
BEGIN
    IF claim->'known' <> 'null' THEN
        IF EXISTS (
            SELECT FROM sidecall.call_keys held WHERE key = ANY (keys) AND invocation <> claimant AND NOT EXISTS (
                SELECT FROM jsonb_to_recordset(claim->'known') AS known (invocation_id text, place bigint)
                WHERE known.invocation_id = held.invocation AND known.place >= held.place))
        THEN
            RETURN 2;
        END IF;
    END IF;
    DELETE FROM sidecall.call_keys
    WHERE key = ANY (keys) AND invocation = ANY (claimant || sidecall.texts(claim->'obsolete'));
    INSERT INTO sidecall.call_keys
    SELECT nextval('sidecall.places'), each_key, claimant, sidecall.later(clock, (claim->>'needed_for')::bigint),
           claim->>'definition', claim->>'idempotency_key'
    FROM unnest(keys) each_key;
    RETURN 0;
END $$;

-- Conversations.

-- Removes one that nobody holds, that waits for nothing, and that was last touched before `cutoff`.
CREATE FUNCTION sidecall.remove_oldest_idle(cutoff bigint, spared text, clock bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    freed bigint;
BEGIN
    DELETE FROM sidecall.conversations WHERE name = (
        SELECT name FROM sidecall.conversations
        WHERE touched_at < cutoff AND name <> spared AND NOT sidecall.is_alive(session_id) AND NOT EXISTS (
            SELECT FROM sidecall.conversation_waits WHERE conversation = name AND needed_until > clock)
        ORDER BY touched_at LIMIT 1)
    RETURNING bytes INTO freed;
    IF freed IS NOT NULL THEN
        PERFORM sidecall.add_to_total('conversation_bytes', -freed);
    END IF;
    RETURN freed IS NOT NULL;
END $$;

-- Counts `size` in for a conversation, if need be at the cost of those that have been idle longest.
CREATE FUNCTION sidecall.take_room(taker text, size bigint, most bigint, clock bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    WHILE size <= most LOOP
        UPDATE sidecall.totals SET value = value + size WHERE name = 'conversation_bytes' AND value <= most - size;
        IF FOUND THEN
            RETURN true;
        END IF;
        EXIT WHEN NOT sidecall.remove_oldest_idle(9223372036854775807, taker, clock);
    END LOOP;
    RETURN false;
END $$;

CREATE FUNCTION sidecall.add_conversation(change jsonb, clock bigint) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    size bigint := change->>'bytes';
BEGIN
    IF EXISTS (SELECT FROM sidecall.conversations WHERE name = change->>'name') THEN
        RETURN 0;
    END IF;
    IF NOT sidecall.take_room(change->>'name', size, (change->>'most_bytes')::bigint, clock) THEN
        RETURN 3;
    END IF;
    INSERT INTO sidecall.conversations VALUES (change->>'name', clock, size);
    RETURN 0;
END $$;

CREATE FUNCTION sidecall.hold_conversation(hold jsonb, sender text, clock bigint) RETURNS integer
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM sidecall.conversations WHERE name = hold->>'name') THEN
        RETURN 1;
    END IF;
    UPDATE sidecall.conversations SET holder = hold->>'holder', session_id = sender, touched_at = clock
    WHERE name = hold->>'name' AND (holder = hold->>'holder' OR NOT sidecall.is_alive(session_id));
    RETURN CASE WHEN FOUND THEN 0 ELSE 2 END;
END $$;

CREATE FUNCTION sidecall.add_step(change jsonb, sender text, clock bigint) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    held text := change->'hold'->>'name';
    step bytea := change->>'sealed';
BEGIN
    IF NOT EXISTS (SELECT FROM sidecall.conversations WHERE name = held) THEN
        RETURN 1;
    END IF;
    UPDATE sidecall.conversations SET session_id = sender, touched_at = clock
    WHERE name = held AND holder = change->'hold'->>'holder';
    IF NOT FOUND THEN
        RETURN 2;
    END IF;
    IF NOT sidecall.take_room(held, length(step), (change->>'most_bytes')::bigint, clock) THEN
        RETURN 3;
    END IF;
    INSERT INTO sidecall.conversation_steps VALUES (nextval('sidecall.places'), held, step);
    UPDATE sidecall.conversations SET bytes = bytes + length(step) WHERE name = held;
    RETURN 0;
END $$;

CREATE FUNCTION sidecall.release_conversation(change jsonb, clock bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    held text := change->'hold'->>'name';
BEGIN
    UPDATE sidecall.conversations SET holder = NULL, session_id = NULL, touched_at = clock
    WHERE name = held AND holder = change->'hold'->>'holder';
    IF FOUND AND change->'waits_for' <> 'null' THEN
        DELETE FROM sidecall.conversation_waits WHERE conversation = held;
        INSERT INTO sidecall.conversation_waits
        SELECT held, invocation, expires_at FROM sidecall.approvals
        WHERE id = ANY (sidecall.texts(change->'waits_for'));
    END IF;
END $$;

-- Budgets.

CREATE FUNCTION sidecall.remove_expired_accounts(clock bigint, most integer) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    removed bigint;
BEGIN
    DELETE FROM sidecall.budget_accounts WHERE account = ANY (ARRAY(
        SELECT account FROM sidecall.budget_accounts WHERE frees_at <= clock
        ORDER BY frees_at LIMIT most FOR UPDATE SKIP LOCKED));
    GET DIAGNOSTICS removed = ROW_COUNT;
    RETURN removed;
END $$;

-- It does nothing if the charge's slot has freed up meanwhile.
CREATE FUNCTION sidecall.give_back(charge jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    digest   text := charge->'terms'->>'account';
    number   bigint := charge->>'slot';
    returned numeric;
BEGIN
    PERFORM FROM sidecall.budget_accounts WHERE account = digest FOR UPDATE;
    SELECT least(amount, (charge->>'amount')::numeric) INTO returned
    FROM sidecall.budget_slots WHERE account = digest AND slot = number;
    IF FOUND THEN
        DELETE FROM sidecall.budget_slots WHERE account = digest AND slot = number AND amount = returned;
        UPDATE sidecall.budget_slots SET amount = amount - returned WHERE account = digest AND slot = number;
        DELETE FROM sidecall.budget_accounts WHERE account = digest AND used = returned;
        UPDATE sidecall.budget_accounts SET used = used - returned WHERE account = digest;
    END IF;
END $$;

CREATE FUNCTION sidecall.spend(change jsonb, clock bigint) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    charge  jsonb;
    digest  text;
    in_use  numeric;
    freed   numeric;
    free_at bigint;
    is_new  boolean := false;
BEGIN
    FOR charge IN SELECT jsonb_array_elements(change->'returned') LOOP
        PERFORM sidecall.give_back(charge);
    END LOOP;
    FOR charge IN SELECT jsonb_array_elements(change->'charges') LOOP
        digest := charge->'terms'->>'account';
        -- The row's lock keeps `remove_expired_accounts` away.
        SELECT used INTO in_use FROM sidecall.budget_accounts WHERE account = digest FOR UPDATE;
        is_new := is_new OR NOT FOUND;
        -- A slot is numbered no higher than the time at which it frees up, so few are looked at.
        WITH removed AS (
            DELETE FROM sidecall.budget_slots WHERE account = digest AND slot <= clock AND frees_at <= clock
            RETURNING amount)
        SELECT sum(amount) INTO freed FROM removed;
        IF freed IS NOT NULL THEN
            UPDATE sidecall.budget_accounts SET used = used - freed WHERE account = digest RETURNING used INTO in_use;
        END IF;
        IF (charge->>'is_capped')::boolean
           AND coalesce(in_use, 0) + (charge->>'amount')::numeric > (charge->'terms'->>'max')::numeric THEN
            RETURN 3;
        END IF;
    END LOOP;
    FOR charge IN SELECT jsonb_array_elements(change->'charges') LOOP
        digest := charge->'terms'->>'account';
        free_at := sidecall.later(clock, (charge->>'lasts')::bigint);
        -- An account's time is rounded up to a minute, so that most charges change no index.
        INSERT INTO sidecall.budget_accounts AS known
        VALUES (digest, charge->'terms'->>'budget', charge->'terms'->>'per', (charge->'terms'->>'max')::numeric,
                (charge->'terms'->>'window')::bigint, (charge->>'amount')::numeric,
                sidecall.later(free_at, 60000000 - free_at % 60000000))
        ON CONFLICT (account) DO UPDATE
        SET budget = excluded.budget, per = excluded.per, max = excluded.max, "window" = excluded."window",
            used = known.used + excluded.used, frees_at = greatest(known.frees_at, excluded.frees_at);
        INSERT INTO sidecall.budget_slots AS known
        VALUES (digest, (charge->>'slot')::bigint, free_at, (charge->>'amount')::numeric)
        ON CONFLICT (account, slot) DO UPDATE
        SET amount = known.amount + excluded.amount, frees_at = greatest(known.frees_at, excluded.frees_at);
    END LOOP;
    IF is_new THEN
        PERFORM sidecall.remove_expired_accounts(clock, 16);
    END IF;
    RETURN 0;
END $$;

-- Pruning.

CREATE FUNCTION sidecall.prune(plan jsonb) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    numbers bigint[] := sidecall.texts(plan->'entries');
    emptied bigint[] := sidecall.texts(plan->'sessions');
    gone    record;
    freed   numeric;
BEGIN
    -- The count is of what was really deleted, since a record may be added at any moment.
    WITH removed AS (DELETE FROM sidecall.records WHERE entry = ANY (numbers) RETURNING invocation)
    SELECT count(*) AS records, array_agg(DISTINCT invocation) AS invocations INTO gone FROM removed;
    IF gone.records <> (plan->>'records')::bigint
       OR sidecall.add_to_total('prunings', 1) <> (plan->>'prunings')::bigint + 1 THEN
        RAISE SQLSTATE 'SC001';
    END IF;
    DELETE FROM sidecall.unfinished WHERE entry = ANY (numbers);
    DELETE FROM sidecall.approvals WHERE entry = ANY (numbers);
    DELETE FROM sidecall.call_keys WHERE invocation = ANY (gone.invocations);
    WITH removed AS (DELETE FROM sidecall.results WHERE invocation = ANY (gone.invocations) RETURNING bytes)
    SELECT sum(bytes) INTO freed FROM removed;
    PERFORM sidecall.add_to_total('result_bytes', -freed);
    DELETE FROM sidecall.sessions WHERE number = ANY (emptied);
    DELETE FROM sidecall.checkpoints WHERE session = ANY (emptied);
    DELETE FROM sidecall.checkpoints WHERE (session, first) IN (
        SELECT session, first
        FROM jsonb_populate_recordset(NULL::sidecall.checkpoints, (plan->'dropped') || (plan->'added')));
    INSERT INTO sidecall.checkpoints
    SELECT * FROM jsonb_populate_recordset(NULL::sidecall.checkpoints, plan->'added');
    RETURN 0;
EXCEPTION WHEN SQLSTATE 'SC001' THEN
    RETURN 2;
END $$;

-- It removes so much at a time that calls wait only briefly, and is full if there may be more.
CREATE FUNCTION sidecall.remove_unused(cutoff bigint, clock bigint) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    most CONSTANT integer := 500;
    expired text[] := ARRAY(SELECT key FROM sidecall.cache WHERE expires_at <= clock ORDER BY expires_at LIMIT most);
    ended   bigint[] := ARRAY(
        SELECT run FROM sidecall.run_tools
        WHERE time < cutoff AND NOT EXISTS (SELECT FROM sidecall.records WHERE run_key = run OFFSET 0)
        LIMIT most);
    idle    integer := 0;
BEGIN
    PERFORM sidecall.uncache(expired);
    DELETE FROM sidecall.run_tools WHERE run = ANY (ended) AND time < cutoff;
    WHILE idle < most LOOP
        EXIT WHEN NOT sidecall.remove_oldest_idle(cutoff, '', clock);
        idle := idle + 1;
    END LOOP;
    RETURN CASE WHEN most IN (idle, cardinality(expired), cardinality(ended),
                              sidecall.remove_expired_accounts(clock, most)) THEN 3 ELSE 0 END;
END $$;
