-- Approval requests, and their notifications. `admit_approval` only checks that a request may be
-- added. `commit` adds the row itself, once the request's entry has its number.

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
    UPDATE sidecall.approvals SET state = new_state, answer = change->'to'->>'answer',
        closed_at = CASE WHEN new_state <> 'open' THEN coalesce(closed_at, least(clock, expires_at)) END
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

CREATE FUNCTION sidecall.take_notice(change jsonb, clock bigint) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    request text := change->'notice'->>'approval';
    address text := change->'notice'->>'target';
    so_far  record;
BEGIN
    SELECT coalesce(tries, 0) AS tries, CASE WHEN tries IS NULL THEN 0 ELSE due_at END AS due_at INTO so_far
    FROM sidecall.approvals LEFT JOIN sidecall.notices ON approval = id AND target = address
    WHERE id = request AND state = 'open' AND expires_at > clock;
    IF NOT FOUND OR so_far.due_at IS NULL OR so_far.tries >= (change->>'most_tries')::bigint THEN
        RETURN 3;
    END IF;
    IF so_far.due_at > clock THEN
        RETURN 2;
    END IF;
    INSERT INTO sidecall.notices
    VALUES (request, address, so_far.tries + 1, sidecall.later(clock, (change->>'lasts')::bigint))
    ON CONFLICT (approval, target) DO UPDATE SET tries = excluded.tries, due_at = excluded.due_at;
    RETURN 0;
END $$;
