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
    WHEN 'take_notice' THEN RETURN sidecall.take_notice(change, clock);
    WHEN 'delay_notice' THEN
        UPDATE sidecall.notices SET due_at = clock + (change->>'wait')::bigint
        WHERE approval = change->'notice'->>'approval' AND target = change->'notice'->>'target'
          AND due_at IS NOT NULL;
    WHEN 'add_link' THEN RETURN sidecall.add_link(change, clock);
    WHEN 'add_session' THEN RETURN sidecall.add_session(change);
    WHEN 'end_session' THEN DELETE FROM sidecall.credentials WHERE digest = change->>'digest' AND is_session;
    WHEN 'revoke' THEN
        DELETE FROM sidecall.credentials WHERE name = change->>'name';
        RETURN CASE WHEN FOUND THEN 0 ELSE 1 END;
    WHEN 'set_ui_address' THEN
        INSERT INTO sidecall.ui_address VALUES (1, change->>'url', (change->>'is_public')::boolean)
        ON CONFLICT (only_row) DO UPDATE SET url = excluded.url, is_public = excluded.is_public
        WHERE excluded.is_public OR NOT ui_address.is_public;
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
