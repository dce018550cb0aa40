-- A code version has a row for each time that it arrives in its environment. A rollback is its second arrival.
CREATE TABLE code_arrivals (
    environment   TEXT NOT NULL,
    version       TEXT NOT NULL,
    arrival       BIGINT NOT NULL,
    first_seen_at BIGINT NOT NULL,
    PRIMARY KEY (environment, version, arrival)
);
CREATE INDEX code_arrivals_by_time ON code_arrivals (first_seen_at);
INSERT INTO code_arrivals SELECT environment, version, 1, first_seen_at FROM code_versions;

-- Each node that has run an arrival's code. `reached_at` is the end of its first good run, if it has had one.
CREATE TABLE code_nodes (
    environment TEXT NOT NULL,
    version     TEXT NOT NULL,
    arrival     BIGINT NOT NULL,
    node_id     BIGINT NOT NULL,
    reached_at  BIGINT,
    has_failed  BIGINT NOT NULL,
    PRIMARY KEY (environment, version, arrival, node_id)
) WITHOUT ROWID;
INSERT INTO code_nodes SELECT environment, version, 1, node_id, at, 0 FROM arrivals;
INSERT INTO code_nodes
    SELECT DISTINCT v.environment, v.version, 1, r.node_id, CAST(NULL AS BIGINT), 1
    FROM runs r JOIN code_versions v ON v.environment = r.environment AND v.version = r.code_version
    WHERE r.state = 'failed' AND r.noop = 0
    ON CONFLICT (environment, version, arrival, node_id) DO UPDATE SET has_failed = 1;
DROP TABLE arrivals;
DROP TABLE code_versions;

-- Chef's nodes are named in lower case, as every other node is. Of several that differ only in case, the one that is
-- in lower case already, or else the newest, goes on. The others are deactivated, and keep their history.
UPDATE nodes SET name = lower(name) WHERE id IN (
    SELECT max(id) FROM nodes WHERE record LIKE '%"tool":"chef"%' AND lower(name) NOT IN (SELECT name FROM nodes)
    GROUP BY lower(name)
);
UPDATE nodes
    SET record = replace(record, '"deactivated_at":null', '"deactivated_at":' || CAST((SELECT max(at) FROM events) AS TEXT))
    WHERE record LIKE '%"tool":"chef"%' AND name <> lower(name)
    AND EXISTS (SELECT 1 FROM events);
UPDATE chef_tokens SET node = lower(node);

-- Retention believes the clock only as far as it agrees with this time, in milliseconds.
INSERT INTO settings (name, value) SELECT 'retention_time', CAST(at AS TEXT) FROM events ORDER BY id DESC LIMIT 1;
