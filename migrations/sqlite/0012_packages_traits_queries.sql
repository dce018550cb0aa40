CREATE TABLE node_packages (
    node_id  INTEGER PRIMARY KEY REFERENCES nodes (id),
    -- The writer's revision when this row last changed, which the index in memory follows.
    changed  BIGINT NOT NULL,
    packages BLOB NOT NULL
);
CREATE INDEX node_packages_by_change ON node_packages (changed, node_id);

CREATE TABLE package_changes (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    node_id BIGINT NOT NULL REFERENCES nodes (id),
    at      BIGINT NOT NULL,
    changes BLOB NOT NULL
);
CREATE INDEX package_changes_by_node ON package_changes (node_id, id);
CREATE INDEX package_changes_by_time ON package_changes (at);

CREATE TABLE traits (
    name       TEXT PRIMARY KEY,
    definition TEXT NOT NULL
);

CREATE TABLE queries (
    name       TEXT PRIMARY KEY,
    definition TEXT NOT NULL
);
