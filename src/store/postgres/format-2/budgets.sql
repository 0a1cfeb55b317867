-- Charging budgets, and giving charges back. `model/budget.rs` explains accounts and slots.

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

-- Takes a charge out of its slot and its account. Does nothing if the slot has expired meanwhile.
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
BEGIN
    FOR charge IN SELECT jsonb_array_elements(change->'returned') LOOP
        PERFORM sidecall.give_back(charge);
    END LOOP;
    FOR charge IN SELECT jsonb_array_elements(change->'charges') LOOP
        digest := charge->'terms'->>'account';
        -- The row's lock keeps `remove_expired_accounts` away.
        SELECT used INTO in_use FROM sidecall.budget_accounts WHERE account = digest FOR UPDATE;
        -- A slot's number is never above its expiry time, so the condition on `slot` lets the index
        -- skip most rows.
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
    RETURN 0;
END $$;
