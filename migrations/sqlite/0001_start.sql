-- Times are milliseconds since 1970, and flags are 0 or 1.

-- One row. Every writer updates it first, so changes and events commit in one order.
CREATE TABLE writer (
    revision   BIGINT NOT NULL,
    last_event BIGINT NOT NULL,
    -- The revision at which roles, triggers or destinations last changed.
    defined    BIGINT NOT NULL
);
INSERT INTO writer VALUES (0, 0, 0);

CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

-- A row for each time that a server has joined.
CREATE TABLE servers (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    state      TEXT NOT NULL,
    is_on_duty BIGINT NOT NULL,
    -- Its connections' application_name.
    session    TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    -- The one column that changes without the writer lock.
    seen_at    BIGINT NOT NULL,
    profile    TEXT NOT NULL
);
CREATE UNIQUE INDEX servers_one_on_duty ON servers (is_on_duty) WHERE is_on_duty = 1;

CREATE TABLE events (
    id           INTEGER PRIMARY KEY,
    at           BIGINT NOT NULL,
    type         TEXT NOT NULL,
    node         TEXT,
    execution_id BIGINT,
    actor        TEXT,
    message      TEXT NOT NULL,
    details      TEXT
);
CREATE INDEX events_by_node ON events (node, id) WHERE node IS NOT NULL;
CREATE INDEX events_by_execution ON events (execution_id, id) WHERE execution_id IS NOT NULL;
CREATE INDEX events_by_type ON events (type, id);

-- Workflows' triggers, and roles' subscriptions.
CREATE TABLE triggers (
    name         TEXT PRIMARY KEY,
    workflow     TEXT,
    reaction     TEXT NOT NULL,
    -- It hears only the events after this one.
    since        BIGINT NOT NULL,
    pace         TEXT NOT NULL,
    is_pending   BIGINT NOT NULL,
    stopped      TEXT,
    tick_at      BIGINT,
    execution_id BIGINT
);

-- The events that each automatic execution was started for. Under execution 0 are those that are still waiting.
CREATE TABLE causes (
    execution_id BIGINT NOT NULL,
    trigger_name TEXT NOT NULL,
    event_id     BIGINT NOT NULL,
    PRIMARY KEY (execution_id, trigger_name, event_id)
) WITHOUT ROWID;
CREATE INDEX causes_by_event ON causes (event_id);

CREATE TABLE destinations (
    name       TEXT PRIMARY KEY,
    definition TEXT NOT NULL,
    since      BIGINT NOT NULL,
    -- Its address and its secrets, encrypted.
    sealed     BLOB NOT NULL
);

CREATE TABLE deliveries (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    destination  TEXT NOT NULL,
    -- Those of one lane go in order.
    lane         TEXT NOT NULL,
    state        TEXT NOT NULL,
    event_id     BIGINT,
    execution_id BIGINT,
    step         BIGINT,
    request      TEXT NOT NULL,
    attempts     BIGINT NOT NULL,
    outcome      TEXT,
    created_at   BIGINT NOT NULL,
    next_at      BIGINT
);
CREATE INDEX deliveries_pending ON deliveries (lane, id) WHERE state = 'pending';
CREATE INDEX deliveries_by_destination ON deliveries (destination, id);

-- What its cloud last said of each.
CREATE TABLE notices (
    instance TEXT PRIMARY KEY,
    state    TEXT NOT NULL,
    said_at  BIGINT NOT NULL,
    heard_at BIGINT NOT NULL
);

CREATE TABLE users (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    name            TEXT NOT NULL UNIQUE,
    rights          TEXT NOT NULL,
    password_hash   TEXT,
    -- The OIDC provider, and its own name for the user.
    subject         TEXT UNIQUE,
    -- A session that began in an earlier one has ended.
    epoch           BIGINT NOT NULL,
    link_digest     TEXT UNIQUE,
    link_expires_at BIGINT,
    created_at      BIGINT NOT NULL,
    signed_in_at    BIGINT
);

CREATE TABLE tokens (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    name       TEXT NOT NULL,
    digest     TEXT NOT NULL UNIQUE,
    rights     TEXT NOT NULL,
    revoked    BIGINT NOT NULL,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    used_at    BIGINT
);

CREATE TABLE audit (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    at         BIGINT NOT NULL,
    actor      TEXT NOT NULL,
    actor_kind TEXT NOT NULL,
    address    TEXT,
    action     TEXT NOT NULL,
    message    TEXT NOT NULL,
    target     TEXT NOT NULL,
    was        TEXT NOT NULL,
    became     TEXT NOT NULL
);
CREATE INDEX audit_by_actor ON audit (actor, id);
CREATE INDEX audit_by_time ON audit (at);

CREATE TABLE sessions (
    digest     TEXT PRIMARY KEY,
    data       TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

CREATE TABLE certificates (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    ca              TEXT NOT NULL,
    name            TEXT NOT NULL,
    state           TEXT NOT NULL,
    superseded      BIGINT NOT NULL,
    fingerprint     TEXT NOT NULL,
    key_fingerprint TEXT,
    serial          TEXT,
    claims          TEXT NOT NULL,
    source          TEXT,
    circumstances   TEXT NOT NULL,
    -- The image certificate that obtained it.
    image           TEXT,
    verdict         TEXT,
    requested_at    BIGINT NOT NULL,
    decided_at      BIGINT,
    decided_by      TEXT,
    valid_from      BIGINT,
    expires_at      BIGINT,
    -- Of the request or certificate in `content`, so that a list need not read and hash each one.
    digests         TEXT,
    -- The request while it waits, encrypted since it may hold a token. Then the certificate, in PEM form.
    content         BLOB
);
CREATE INDEX certificates_by_name ON certificates (name, id);
CREATE INDEX certificates_by_state ON certificates (state, id);
CREATE INDEX certificates_by_serial ON certificates (serial);
CREATE INDEX certificates_by_expiry ON certificates (expires_at) WHERE state = 'signed' AND superseded = 0;
CREATE INDEX certificates_by_image ON certificates (image, requested_at) WHERE image IS NOT NULL;
CREATE INDEX certificates_waiting ON certificates (source) WHERE state = 'requested';
CREATE UNIQUE INDEX certificates_one_request ON certificates (name, ca) WHERE state = 'requested';

CREATE TABLE enrolment_tokens (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    digest      TEXT NOT NULL UNIQUE,
    role        TEXT,
    environment TEXT,
    names       TEXT,
    uses        BIGINT NOT NULL,
    used        BIGINT NOT NULL,
    revoked     BIGINT NOT NULL,
    expires_at  BIGINT NOT NULL,
    created_by  TEXT NOT NULL,
    created_at  BIGINT NOT NULL
);

-- By the name in the certificate.
CREATE TABLE images (
    name       TEXT PRIMARY KEY,
    definition TEXT NOT NULL
);

CREATE TABLE chef_tokens (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    digest     TEXT NOT NULL UNIQUE,
    node       TEXT,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX chef_tokens_by_node ON chef_tokens (node);

CREATE TABLE roles (
    name       TEXT PRIMARY KEY,
    definition TEXT NOT NULL
);

CREATE TABLE views (
    name       TEXT PRIMARY KEY,
    definition TEXT NOT NULL
);

CREATE TABLE nodes (
    id             INTEGER PRIMARY KEY AUTOINCREMENT,
    name           TEXT NOT NULL,
    presence       TEXT NOT NULL,
    presence_since BIGINT NOT NULL,
    -- While it is online.
    server_id      BIGINT,
    first_seen_at  BIGINT NOT NULL,
    -- These are in the record too. Retention keeps the runs that they name.
    role           TEXT,
    instance       TEXT,
    last_run_state TEXT,
    last_run       BIGINT,
    last_good_run  BIGINT,
    last_report    BIGINT,
    -- The writer's revision when this row last changed, which the index in memory follows.
    changed        BIGINT NOT NULL,
    record         TEXT NOT NULL
);
CREATE UNIQUE INDEX nodes_by_name ON nodes (name);
CREATE INDEX nodes_by_server ON nodes (server_id) WHERE server_id IS NOT NULL;
CREATE INDEX nodes_by_change ON nodes (changed);
CREATE INDEX nodes_by_instance ON nodes (instance) WHERE instance IS NOT NULL;

CREATE TABLE node_facts (
    node_id     BIGINT PRIMARY KEY REFERENCES nodes (id),
    changed     BIGINT NOT NULL,
    -- Hashes of the names in each document, so that a few nodes can stand for all.
    shape       BIGINT NOT NULL DEFAULT 0,
    agent_shape BIGINT NOT NULL DEFAULT 0,
    tasks       TEXT,
    -- From Puppet or Chef, and from our own agent.
    reported    BLOB,
    agent       BLOB
);
CREATE INDEX node_facts_by_change ON node_facts (changed, node_id);
CREATE INDEX node_facts_by_shape ON node_facts (shape, agent_shape, node_id);
CREATE INDEX node_facts_with_tasks ON node_facts (node_id) WHERE tasks IS NOT NULL;

CREATE TABLE fact_changes (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    node_id BIGINT NOT NULL REFERENCES nodes (id),
    at      BIGINT NOT NULL,
    changes BLOB NOT NULL
);
CREATE INDEX fact_changes_by_node ON fact_changes (node_id, id);
CREATE INDEX fact_changes_by_time ON fact_changes (at);

-- Each is stored once, however many catalogs have it.
CREATE TABLE resources (
    -- A keyed hash of the body.
    id    INTEGER PRIMARY KEY,
    type  TEXT NOT NULL,
    title TEXT NOT NULL,
    body  BLOB NOT NULL
);
CREATE INDEX resources_by_reference ON resources (type, title);

CREATE TABLE catalogs (
    node_id   BIGINT PRIMARY KEY REFERENCES nodes (id),
    changed   BIGINT NOT NULL,
    -- Their ids, eight bytes each.
    resources BLOB NOT NULL,
    edges     BLOB NOT NULL
);
CREATE INDEX catalogs_by_change ON catalogs (changed, node_id);

CREATE TABLE exports (
    node_id     BIGINT NOT NULL REFERENCES nodes (id),
    resource_id BIGINT NOT NULL,
    type        TEXT NOT NULL,
    PRIMARY KEY (node_id, resource_id)
) WITHOUT ROWID;
CREATE INDEX exports_by_type ON exports (type, node_id, resource_id);

-- What each node's last compile asked for. One is open from the question until that compile's catalog.
CREATE TABLE collections (
    node_id   BIGINT NOT NULL REFERENCES nodes (id),
    digest    TEXT NOT NULL,
    is_open   BIGINT NOT NULL,
    -- 0 while the answer would be the same, then 1, and 2 once a converge has started.
    lag       BIGINT NOT NULL,
    type      TEXT NOT NULL,
    condition TEXT NOT NULL,
    PRIMARY KEY (node_id, digest)
);
CREATE INDEX collections_by_type ON collections (type, digest);
CREATE INDEX collections_behind ON collections (node_id) WHERE lag > 0;

CREATE TABLE runs (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    node_id      BIGINT NOT NULL REFERENCES nodes (id),
    -- The node's at the time, or empty.
    role         TEXT NOT NULL,
    state        TEXT NOT NULL,
    at           BIGINT NOT NULL,
    started_at   BIGINT NOT NULL,
    finished_at  BIGINT NOT NULL,
    produced_at  BIGINT NOT NULL,
    received_at  BIGINT NOT NULL,
    noop         BIGINT NOT NULL,
    environment  TEXT,
    code_version TEXT,
    uuid         TEXT,
    execution_id BIGINT,
    job_id       TEXT,
    -- Only a run with a hash is a report in PuppetDB's API.
    hash         TEXT,
    status       TEXT,
    noop_pending BIGINT,
    detail       TEXT NOT NULL,
    has_events   BIGINT NOT NULL,
    has_failures BIGINT NOT NULL,
    resources    TEXT,
    message      TEXT
);
CREATE INDEX runs_by_node ON runs (node_id, at, role, state);
CREATE INDEX runs_by_start ON runs (node_id, started_at);
CREATE INDEX runs_by_time ON runs (at, role, state, node_id);
CREATE INDEX runs_by_hash ON runs (hash);
CREATE INDEX runs_by_end ON runs (finished_at);
CREATE INDEX runs_by_production ON runs (produced_at);
CREATE INDEX runs_by_receipt ON runs (received_at);

CREATE TABLE run_details (
    run_id INTEGER PRIMARY KEY,
    body   BLOB NOT NULL
);

-- A row for each resource that a run has events for.
CREATE TABLE resource_events (
    run_id  BIGINT NOT NULL,
    node_id BIGINT NOT NULL,
    at      BIGINT NOT NULL,
    changed BIGINT NOT NULL,
    type    TEXT NOT NULL,
    title   TEXT NOT NULL
);
CREATE INDEX resource_events_by_run ON resource_events (run_id);
CREATE INDEX resource_events_by_reference ON resource_events (title, type, changed, at, node_id, run_id);

-- Runs by the minute, the ten minutes and the hour, so that a long timeline reads few rows.
CREATE TABLE run_counts (
    grain BIGINT NOT NULL,
    at    BIGINT NOT NULL,
    role  TEXT NOT NULL,
    state TEXT NOT NULL,
    runs  BIGINT NOT NULL,
    PRIMARY KEY (grain, at, role, state)
) WITHOUT ROWID;

CREATE TABLE code_versions (
    environment   TEXT NOT NULL,
    version       TEXT NOT NULL,
    first_seen_at BIGINT NOT NULL,
    PRIMARY KEY (environment, version)
);
CREATE INDEX code_versions_by_time ON code_versions (first_seen_at);

-- The end of each node's first good run of each version.
CREATE TABLE arrivals (
    environment TEXT NOT NULL,
    version     TEXT NOT NULL,
    node_id     BIGINT NOT NULL,
    at          BIGINT NOT NULL,
    PRIMARY KEY (environment, version, node_id)
) WITHOUT ROWID;

CREATE TABLE workflows (
    name    TEXT PRIMARY KEY,
    version BIGINT NOT NULL,
    layout  TEXT
);

CREATE TABLE workflow_versions (
    name        TEXT NOT NULL,
    version     BIGINT NOT NULL,
    description TEXT,
    steps       BIGINT NOT NULL,
    saved_by    TEXT NOT NULL,
    -- The user or the token, whose rights it never exceeds. None for the command line.
    account     TEXT,
    saved_at    BIGINT NOT NULL,
    source      TEXT NOT NULL,
    PRIMARY KEY (name, version)
);

CREATE TABLE executions (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    uuid            TEXT NOT NULL,
    workflow        TEXT NOT NULL,
    version         BIGINT NOT NULL,
    state           TEXT NOT NULL,
    reason          TEXT,
    paused_by       TEXT,
    cancelled_by    TEXT,
    abandoned       BIGINT NOT NULL,
    parent_id       BIGINT,
    parent_step     BIGINT,
    behind          BIGINT,
    noop            BIGINT NOT NULL,
    reverse         BIGINT NOT NULL,
    started_by      TEXT NOT NULL,
    started_at      BIGINT NOT NULL,
    finished_at     BIGINT,
    idempotency_key TEXT,
    trigger_name    TEXT,
    -- Who may see it: the workflow of the outermost execution, and the selector that its starter was limited to.
    root_workflow   TEXT NOT NULL,
    limited_to      TEXT,
    -- The automatic executions in the chain that ends with this one.
    depth           BIGINT NOT NULL,
    -- With the secret ones hidden.
    parameters      TEXT NOT NULL,
    -- The checked workflow, so that a later edit or release does not change what is running.
    definition      TEXT NOT NULL
);
CREATE INDEX executions_by_workflow ON executions (workflow, id);
CREATE INDEX executions_by_state ON executions (state, id);
CREATE UNIQUE INDEX executions_by_key ON executions (workflow, idempotency_key);
CREATE INDEX executions_by_start ON executions (started_at);
CREATE INDEX executions_by_parent ON executions (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX executions_in_queue ON executions (behind) WHERE behind IS NOT NULL;

-- What an execution was started with, apart from its row, which every job result reads.
CREATE TABLE execution_inputs (
    execution_id BIGINT PRIMARY KEY REFERENCES executions (id),
    -- The UUID of the outermost execution.
    root         TEXT NOT NULL,
    -- All of its parameters, encrypted under a key that derives from the CA's.
    sealed       BLOB NOT NULL,
    frozen       TEXT NOT NULL,
    -- The nodes that it leaves alone, and why.
    skips        TEXT NOT NULL
);

CREATE TABLE steps (
    execution_id  BIGINT NOT NULL REFERENCES executions (id),
    step          BIGINT NOT NULL,
    name          TEXT NOT NULL,
    state         TEXT NOT NULL,
    reason        TEXT,
    tally         TEXT NOT NULL,
    child         BIGINT,
    memory        TEXT NOT NULL,
    wake_at       BIGINT,
    released_at   BIGINT,
    started_at    BIGINT,
    finished_at   BIGINT,
    PRIMARY KEY (execution_id, step)
);
CREATE INDEX steps_by_wake ON steps (wake_at) WHERE wake_at IS NOT NULL;

-- One node's part in one step.
CREATE TABLE turns (
    execution_id BIGINT NOT NULL REFERENCES executions (id),
    step         BIGINT NOT NULL,
    node_id      BIGINT NOT NULL REFERENCES nodes (id),
    place        BIGINT NOT NULL,
    per          TEXT NOT NULL,
    wave         BIGINT NOT NULL,
    state        TEXT NOT NULL,
    since        BIGINT NOT NULL,
    note         TEXT,
    retries      BIGINT NOT NULL,
    has_slot     BIGINT NOT NULL,
    reason       TEXT,
    action       BIGINT NOT NULL,
    attempt      BIGINT NOT NULL,
    deadline     BIGINT,
    wake_at      BIGINT,
    job_id       TEXT,
    -- The node again, while this turn holds it.
    holds        BIGINT,
    PRIMARY KEY (node_id, execution_id, step)
);
CREATE UNIQUE INDEX turns_one_holder ON turns (holds) WHERE holds IS NOT NULL;
-- The condition always holds, and only queries over a whole step state it. PostgreSQL has no statistics on a new
-- execution, and would otherwise find one node's turn by scanning its step here.
CREATE INDEX turns_by_state ON turns (execution_id, step, state, wave) WHERE wave >= 0;
CREATE INDEX turns_in_line ON turns (node_id, execution_id, step) WHERE state IN ('queued', 'requeued');
CREATE INDEX turns_capped ON turns (since, place) WHERE state = 'capped';
CREATE INDEX turns_with_slot ON turns (node_id) WHERE has_slot = 1;
CREATE INDEX turns_by_wake ON turns (wake_at) WHERE wake_at IS NOT NULL;

CREATE TABLE jobs (
    number       INTEGER PRIMARY KEY AUTOINCREMENT,
    id           TEXT NOT NULL UNIQUE,
    execution_id BIGINT NOT NULL REFERENCES executions (id),
    step         BIGINT NOT NULL,
    node_id      BIGINT NOT NULL REFERENCES nodes (id),
    action       TEXT NOT NULL,
    attempt      BIGINT NOT NULL,
    state        TEXT NOT NULL,
    reason       TEXT,
    offered      BIGINT NOT NULL,
    recalled     BIGINT NOT NULL,
    queued_at    BIGINT NOT NULL,
    start_by     BIGINT NOT NULL,
    finish_by    BIGINT NOT NULL,
    started_at   BIGINT,
    finished_at  BIGINT,
    result       TEXT
);
CREATE INDEX jobs_by_node ON jobs (node_id, number);
CREATE INDEX jobs_by_execution ON jobs (execution_id, number);
CREATE INDEX jobs_by_turn ON jobs (execution_id, step, node_id);
CREATE INDEX jobs_open ON jobs (node_id) WHERE finished_at IS NULL;

CREATE TABLE job_output (
    job_id    TEXT NOT NULL REFERENCES jobs (id),
    from_byte BIGINT NOT NULL,
    to_byte   BIGINT NOT NULL,
    text      BLOB NOT NULL,
    PRIMARY KEY (job_id, from_byte)
);

CREATE TABLE ssh_hosts (
    name       TEXT PRIMARY KEY,
    definition TEXT NOT NULL
);

CREATE TABLE host_keys (
    address     TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL
);

-- Written before a provider is asked, so that nothing is ever made that is not on record.
CREATE TABLE machines (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    name         TEXT NOT NULL UNIQUE,
    mark         TEXT NOT NULL UNIQUE,
    provider     TEXT NOT NULL,
    role         TEXT NOT NULL,
    state        TEXT NOT NULL,
    -- The execution with a step that waits for it, or has done.
    execution_id BIGINT NOT NULL REFERENCES executions (id),
    step         BIGINT NOT NULL,
    record       TEXT NOT NULL
);
CREATE INDEX machines_by_provider ON machines (provider, state, role);
CREATE INDEX machines_by_step ON machines (execution_id, step);

CREATE TABLE machine_groups (
    name       TEXT PRIMARY KEY,
    definition TEXT NOT NULL,
    course     TEXT NOT NULL
);

CREATE TABLE group_samples (
    group_name TEXT NOT NULL,
    at         BIGINT NOT NULL,
    sample     TEXT NOT NULL,
    PRIMARY KEY (group_name, at)
);

CREATE TABLE health_checks (
    name         TEXT PRIMARY KEY,
    definition   TEXT NOT NULL,
    probe        TEXT NOT NULL,
    healer       TEXT NOT NULL,
    execution_id BIGINT REFERENCES executions (id)
);

CREATE TABLE health (
    check_name TEXT NOT NULL,
    node       TEXT NOT NULL,
    state      TEXT NOT NULL,
    since      BIGINT NOT NULL,
    message    TEXT,
    patient    TEXT NOT NULL,
    PRIMARY KEY (check_name, node)
);
CREATE INDEX health_by_node ON health (node);
