-- The execution that has pinned the node, as its record says.
ALTER TABLE nodes ADD COLUMN pinned_by BIGINT;
CREATE INDEX nodes_by_pin ON nodes (pinned_by) WHERE pinned_by IS NOT NULL;

CREATE INDEX catalogs_by_environment ON catalogs (environment, produced_at);

CREATE TABLE impacts (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    state       TEXT NOT NULL,
    started_by  TEXT NOT NULL,
    finished_at BIGINT,
    record      TEXT NOT NULL
);

CREATE TABLE impact_nodes (
    impact_id BIGINT NOT NULL REFERENCES impacts (id),
    node_id   BIGINT NOT NULL REFERENCES nodes (id),
    -- The node that is compiled for this one, which may be itself.
    sample_id BIGINT NOT NULL,
    -- The node's group, once it has a result.
    digest    TEXT,
    PRIMARY KEY (impact_id, sample_id, node_id)
) WITHOUT ROWID;

CREATE TABLE impact_groups (
    impact_id BIGINT NOT NULL REFERENCES impacts (id),
    digest    TEXT NOT NULL,
    -- The name of the node whose values `effect` has.
    example   TEXT NOT NULL,
    effect    BLOB NOT NULL,
    PRIMARY KEY (impact_id, digest)
);
