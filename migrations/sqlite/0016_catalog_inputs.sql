CREATE TABLE catalog_inputs (
    node_id     INTEGER PRIMARY KEY REFERENCES nodes (id),
    produced_at BIGINT NOT NULL,
    inputs      BLOB NOT NULL
);
