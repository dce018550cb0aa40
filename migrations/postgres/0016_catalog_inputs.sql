CREATE TABLE catalog_inputs (
    node_id     BIGINT PRIMARY KEY REFERENCES nodes (id),
    produced_at BIGINT NOT NULL,
    inputs      BYTEA NOT NULL
);
