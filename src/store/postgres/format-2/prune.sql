-- Carrying out a plan for pruning, and removing what has expired.

CREATE FUNCTION sidecall.prune(plan jsonb) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    numbers bigint[] := sidecall.texts(plan->'entries');
    emptied bigint[] := sidecall.texts(plan->'sessions');
    gone    record;
    freed   numeric;
BEGIN
    -- The records are counted as they are deleted, because a record may be added at any moment.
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

-- Removes at most 500 rows of each kind, so that calls wait only briefly. Gives the code for `full`
-- if more may be left.
CREATE FUNCTION sidecall.remove_unused(cutoff bigint, clock bigint) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    most CONSTANT integer := 500;
    expired text[] := ARRAY(SELECT key FROM sidecall.cache WHERE expires_at <= clock ORDER BY expires_at LIMIT most);
    ended   bigint[] := ARRAY(
        SELECT run FROM sidecall.run_tools
        WHERE time < cutoff AND NOT EXISTS (SELECT FROM sidecall.records WHERE run_key = run OFFSET 0)
          AND NOT EXISTS (SELECT FROM sidecall.records WHERE thread_key = run OFFSET 0)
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
