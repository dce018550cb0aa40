CREATE TABLE node_updates (
    node_id INTEGER PRIMARY KEY REFERENCES nodes (id),
    updates BLOB NOT NULL
);

-- What a `patch` job changed.
ALTER TABLE jobs ADD COLUMN patched BLOB;

CREATE TABLE blackouts (
    name       TEXT PRIMARY KEY,
    definition TEXT NOT NULL
);

ALTER TABLE executions ADD COLUMN starts_at BIGINT;
-- Whether the execution has yet to begin at `starts_at`.
ALTER TABLE executions ADD COLUMN is_scheduled BIGINT NOT NULL DEFAULT 0;
ALTER TABLE executions ADD COLUMN blackout_override TEXT;
-- Who has exempted the execution from retention.
ALTER TABLE executions ADD COLUMN kept_by TEXT;
CREATE INDEX executions_kept ON executions (id) WHERE kept_by IS NOT NULL;
