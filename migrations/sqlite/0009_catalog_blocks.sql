-- The server converts the rows of these two tables when it starts, and leaves the tables empty.
DROP INDEX resources_by_reference;
DROP INDEX catalogs_by_change;
ALTER TABLE resources RENAME TO unconverted_resources;
ALTER TABLE catalogs RENAME TO unconverted_catalogs;
DROP TABLE exports;

-- Up to 64 resources, or edges, which first arrived in one catalog. A block never changes.
CREATE TABLE catalog_blocks (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    summary BLOB NOT NULL,
    bodies  BLOB NOT NULL
);

-- How many rows of `catalogs` use each block.
CREATE TABLE catalog_block_uses (
    block_id INTEGER PRIMARY KEY,
    catalogs BIGINT NOT NULL
);

-- A row for each time that a node's resources or edges changed.
CREATE TABLE catalogs (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    node_id     BIGINT NOT NULL REFERENCES nodes (id),
    produced_at BIGINT NOT NULL,
    replaced_at BIGINT,
    environment TEXT,
    header      TEXT NOT NULL,
    -- Which entries of which blocks the catalog has.
    contents    BLOB NOT NULL
);
CREATE INDEX catalogs_by_node ON catalogs (node_id, id);
CREATE INDEX catalogs_by_replacement ON catalogs (replaced_at) WHERE replaced_at IS NOT NULL;

CREATE TABLE current_catalogs (
    node_id    INTEGER PRIMARY KEY REFERENCES nodes (id),
    -- The writer's revision when this row last changed, which the index in memory follows.
    changed    BIGINT NOT NULL,
    -- NULL once the node has been decommissioned.
    catalog_id BIGINT
);
CREATE INDEX current_catalogs_by_change ON current_catalogs (changed, node_id);
