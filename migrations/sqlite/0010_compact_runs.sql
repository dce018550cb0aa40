-- The fields of a Puppet report that queries filter by. A run without `has_header` has them only in its details.
ALTER TABLE runs ADD COLUMN has_header BIGINT NOT NULL DEFAULT 0;
ALTER TABLE runs ADD COLUMN configuration_version TEXT;
ALTER TABLE runs ADD COLUMN puppet_version TEXT;
ALTER TABLE runs ADD COLUMN report_format BIGINT;
ALTER TABLE runs ADD COLUMN producer TEXT;
ALTER TABLE runs ADD COLUMN catalog_uuid TEXT;
ALTER TABLE runs ADD COLUMN code_id TEXT;
ALTER TABLE runs ADD COLUMN puppet_job_id TEXT;
ALTER TABLE runs ADD COLUMN cached_catalog_status TEXT;
CREATE INDEX runs_by_configuration ON runs (configuration_version) WHERE configuration_version IS NOT NULL;
CREATE INDEX runs_without_header ON runs (has_header) WHERE has_header = 0 AND length(hash) > 0;

-- Runs that have events for the same resources share one list in `resource_events`. The columns `node_id` and `at` of
-- that table are no longer read. They stay because dropping them would rewrite every row.
ALTER TABLE resource_events RENAME COLUMN run_id TO list_id;

-- Finds a list by what it holds.
CREATE TABLE resource_lists (
    id     INTEGER PRIMARY KEY,
    digest TEXT NOT NULL
);
CREATE UNIQUE INDEX resource_lists_by_digest ON resource_lists (digest);

-- The events and the resources' log lines of a run, without their times. Runs that repeat them share one row.
CREATE TABLE shared_details (
    digest TEXT PRIMARY KEY,
    body   BLOB NOT NULL
);

-- A row for each run that has events.
CREATE TABLE run_resources (
    run_id        INTEGER PRIMARY KEY,
    list_id       BIGINT NOT NULL,
    node_id       BIGINT NOT NULL,
    at            BIGINT NOT NULL,
    -- Null if `run_details` holds the events.
    shared_digest TEXT
);
INSERT INTO run_resources (run_id, list_id, node_id, at) SELECT id, id, node_id, at FROM runs WHERE has_events = 1;
CREATE INDEX run_resources_by_list ON run_resources (list_id, node_id, at);
CREATE INDEX run_resources_by_shared ON run_resources (shared_digest) WHERE shared_digest IS NOT NULL;
