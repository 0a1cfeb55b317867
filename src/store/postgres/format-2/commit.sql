-- Each batch of writes is one call of `commit`. A batch therefore takes one round trip, needs no
-- state on the connection, and holds no lock while a sidecar is paused.

CREATE FUNCTION sidecall.micros(moment timestamptz) RETURNS bigint
LANGUAGE sql STABLE AS $$ SELECT (date_part('epoch', moment) * 1000000)::bigint $$;

-- The time that lies `duration` after `start`, or the greatest bigint if that would overflow.
CREATE FUNCTION sidecall.later(start bigint, duration bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$ SELECT start + least(duration, 9223372036854775807 - start) $$;

-- Whether a session's lease holds. `now()` is when the transaction began, which is before its
-- snapshot was taken, so a session that has renewed its lease in time is never taken for dead.
CREATE FUNCTION sidecall.is_alive(session text) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM sidecall.leases
                   WHERE session_id = session AND expires_at > sidecall.micros(now()));
END $$;

CREATE FUNCTION sidecall.is_final(outcome text) RETURNS boolean
LANGUAGE sql IMMUTABLE AS $$ SELECT coalesce(outcome <> 'approval_pending', false) $$;

-- Makes this transaction's commit wait for the disk, even with `synchronous_commit = off`. A commit
-- must survive a crash once it is acknowledged, because a tool is then started.
CREATE FUNCTION sidecall.wait_for_disk() RETURNS boolean
LANGUAGE sql AS $$
    SELECT current_setting('synchronous_commit') <> 'off'
        OR set_config('synchronous_commit', 'local', true) = 'local'
$$;

-- Makes one batch of writes. Gives the time, a code for each change, and the entry number of each
-- record that was added. It fails unless `turn` follows the session's last commit, so a commit that
-- arrives after it has been looked up does nothing.
--
-- Query plans are kept for the life of a connection, so no plan may rely on a table being small.
CREATE FUNCTION sidecall.commit(sender text, turn bigint, lease bigint, batch jsonb, extras jsonb)
RETURNS bigint[] LANGUAGE plpgsql
SET lock_timeout = '2s' SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
AS $$
DECLARE
    change  jsonb;
    lock_id integer;
    codes   bigint[] := '{}';
    numbers bigint[];
    clock   bigint;
BEGIN
    PERFORM sidecall.wait_for_disk();

    IF extras IS NOT NULL THEN
        -- At any other level, what is read under a lock could be from before the lock was taken.
        IF current_setting('transaction_isolation') <> 'read committed' THEN
            RAISE 'sidecall needs READ COMMITTED. Run: ALTER ROLE % SET default_transaction_isolation = ''read committed''',
                quote_ident(current_user);
        END IF;
        -- The locks are taken all at once and in one order, so that two commits cannot deadlock.
        FOR lock_id IN
            SELECT DISTINCT hashtext(name) FROM jsonb_array_elements_text(extras->'locks') name ORDER BY 1
        LOOP
            PERFORM pg_advisory_xact_lock(x'7364636c'::integer, lock_id);
        END LOOP;
        clock := sidecall.micros(clock_timestamp());
        FOR change IN SELECT jsonb_array_elements(extras->'changes') LOOP
            codes := codes || sidecall.apply(change, sender, clock)::bigint;
        END LOOP;
        -- Expired accounts are removed last, because that takes row locks out of their order.
        IF extras->'changes' @> '[{"kind": "spend"}]' THEN
            PERFORM sidecall.remove_expired_accounts(clock, 16 + cardinality(codes));
        END IF;
        IF (extras->>'last_record_needs_last_change')::boolean AND codes[cardinality(codes)] <> 0 THEN
            batch := batch - (-1);
        END IF;
    END IF;

    IF batch <> '[]' THEN
        WITH added AS (
            INSERT INTO sidecall.records
            SELECT coalesce(entry, nextval('sidecall.entries')), place, session, seq, time, tool_key,
                   call_key, run_key, thread_key, user_key, agent_key, false, outcome, tool, run_id,
                   call_id, invocation, hash, events
            FROM jsonb_populate_recordset(NULL::sidecall.records, batch)
            RETURNING entry, seq, sidecall.is_final(outcome) AS is_final,
                      place > 0 AND starts_with(events, '[{"late":') AS is_late_result
        ), begun AS (
            INSERT INTO sidecall.unfinished
            SELECT entry FROM added WHERE NOT is_final AND NOT is_late_result ON CONFLICT DO NOTHING
        ), ended AS (
            DELETE FROM sidecall.unfinished WHERE entry = ANY (ARRAY(SELECT entry FROM added WHERE is_final))
        )
        SELECT array_agg(entry ORDER BY seq) INTO numbers FROM added;
    END IF;

    IF extras IS NOT NULL THEN
        IF change->>'kind' = 'add_approval' AND codes[cardinality(codes)] = 0 THEN
            INSERT INTO sidecall.approvals SELECT * FROM jsonb_populate_record(NULL::sidecall.approvals,
                change->'row' || jsonb_build_object('entry', numbers[cardinality(numbers)]));
        END IF;
        IF extras->'run_tools' <> '[]' THEN
            INSERT INTO sidecall.run_tools
            SELECT DISTINCT run, tool, tags, clock
            FROM jsonb_populate_recordset(NULL::sidecall.run_tools, extras->'run_tools') used
            WHERE NOT EXISTS (SELECT FROM sidecall.run_tools known
                              WHERE known.run = used.run AND known.tool = used.tool AND known.tags = used.tags);
        END IF;
        IF extras->'seal' <> 'null' THEN
            UPDATE sidecall.sessions
            SET records = sealed.records, head = sealed.head, closed = sealed.closed, seal = sealed.seal
            FROM jsonb_populate_record(NULL::sidecall.sessions, extras->'seal') sealed
            WHERE sessions.id = sender;
        END IF;
    END IF;

    clock := sidecall.micros(clock_timestamp());
    UPDATE sidecall.leases
    SET commits = turn, answer = codes || numbers, expires_at = sidecall.later(clock, lease)
    WHERE session_id = sender AND commits = turn - 1 AND (SELECT version FROM sidecall.format) = 2;
    IF NOT FOUND THEN
        RAISE 'commit % of session % is out of turn', turn, sender;
    END IF;
    IF (extras->>'ends_lease')::boolean THEN
        DELETE FROM sidecall.leases WHERE session_id = sender;
    END IF;
    RETURN clock || codes || numbers;
END $$;
