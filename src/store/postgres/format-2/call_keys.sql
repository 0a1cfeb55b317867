-- Taking the keys by which a later call finds an earlier call that it repeats.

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
