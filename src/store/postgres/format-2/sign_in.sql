-- The credentials of `sidecall ui`.

CREATE FUNCTION sidecall.add_link(change jsonb, clock bigint) RETURNS integer
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM sidecall.credentials WHERE name = change->'link'->>'name' OR expires_at <= clock;
    IF (SELECT count(*) FROM sidecall.credentials WHERE NOT is_session) >= (change->>'most_links')::bigint THEN
        RETURN 3;
    END IF;
    INSERT INTO sidecall.credentials SELECT * FROM jsonb_populate_record(NULL::sidecall.credentials, change->'link');
    RETURN 0;
END $$;

CREATE FUNCTION sidecall.add_session(change jsonb) RETURNS integer
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM sidecall.credentials WHERE digest = change->>'link') THEN
        RETURN 1;
    END IF;
    DELETE FROM sidecall.credentials WHERE digest IN (
        SELECT digest FROM sidecall.credentials WHERE name = change->'session'->>'name' AND is_session
        ORDER BY created_at DESC OFFSET (change->>'most_sessions')::bigint - 1);
    INSERT INTO sidecall.credentials SELECT * FROM jsonb_populate_record(NULL::sidecall.credentials, change->'session');
    RETURN 0;
END $$;
