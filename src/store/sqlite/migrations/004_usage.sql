-- The ledger: what each session used with each agent, by the quarter of an hour. A row outlives its
-- session, so that pruning resets no budget. `micro_usd` is null where no cost was reported.
CREATE TABLE usage (
    session   TEXT NOT NULL,
    at        INTEGER NOT NULL,
    agent     TEXT NOT NULL,
    name      TEXT NOT NULL,
    project   TEXT,
    parent    TEXT,
    tokens    INTEGER NOT NULL,
    micro_usd INTEGER,
    millis    INTEGER NOT NULL,
    PRIMARY KEY (session, at, agent)
) STRICT, WITHOUT ROWID;
CREATE INDEX usage_by_time ON usage (at);
CREATE INDEX usage_by_parent ON usage (parent) WHERE parent IS NOT NULL;

-- An event has the cost of its whole conversation.
CREATE TEMP TABLE costs AS
SELECT session, seq, at, min(CAST(round((body ->> '$.cost.amount') * 1e6) AS INTEGER), 1 << 40) AS total
FROM events
WHERE kind IN ('plan', 'usage', 'commands', 'options', 'settings') AND kind = 'usage'
  AND iif(json_valid(body), upper(body ->> '$.cost.currency') = 'USD' AND body ->> '$.cost.amount' > 0, 0);
CREATE INDEX temp.costs_in_order ON costs (session, seq);

-- Earlier formats did not say which agent had a turn, so all of it goes to the session's latest.
WITH ended AS (
    SELECT session,
           CAST(round(unixepoch(state ->> '$.started_at', 'subsec') * 1000) AS INTEGER) AS began,
           CAST(round(unixepoch(state ->> '$.ended[1]', 'subsec') * 1000) AS INTEGER) AS at,
           min(coalesce(state ->> '$.ended[0].usage.total_tokens', 0), 1 << 40) AS tokens
    FROM turns
    WHERE iif(json_valid(state), state ->> '$.delivered' AND state ->> '$.ended' IS NOT NULL, 0)
), rising AS (
    SELECT session, at, total, lag(total, 1, 0) OVER (PARTITION BY session ORDER BY seq) AS former
    FROM costs
), charges AS (
    SELECT session, at, tokens, NULL AS micro_usd, max(coalesce(at - began, 0), 0) AS millis FROM ended
    UNION ALL
    SELECT session, at, 0, iif(total >= former, total - former, total), 0 FROM rising
)
INSERT INTO usage
SELECT id, at / 900000 * 900000, agent, name, project, parent, sum(tokens), sum(micro_usd), sum(millis)
FROM charges JOIN sessions ON ordinal = session
WHERE at IS NOT NULL
GROUP BY 1, 2;

-- So that a conversation's next report is not counted from zero.
UPDATE sessions
SET state = json_set(state, '$.conversation.micro_usd',
                     (SELECT total FROM costs WHERE session = ordinal ORDER BY seq DESC LIMIT 1))
WHERE ordinal IN (SELECT session FROM costs)
  AND iif(json_valid(state), state ->> '$.conversation' IS NOT NULL, 0);

DROP TABLE costs;
