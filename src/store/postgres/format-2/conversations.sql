-- Paused conversations: their holders, their steps, and the bound on their size.

-- Removes the oldest conversation that nobody holds, that waits for nothing, and that was last
-- touched before `cutoff`. False if there is none.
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

-- Adds `size` to the total of all conversations, and removes the longest idle ones if that is
-- needed to stay within `most`. False if there is still no room.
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
