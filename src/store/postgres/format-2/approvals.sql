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
