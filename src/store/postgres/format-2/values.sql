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

-- Counts a call, unless `max` is reached. The row gets a new place either way, so that a count is
-- not forgotten while it refuses calls.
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
