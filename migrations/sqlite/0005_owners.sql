-- Everything that can act has an owner, written as {"user":ID} or {"token":ID}. NULL stands for the command line or the
-- server itself.
ALTER TABLE tokens ADD COLUMN owner TEXT;
ALTER TABLE enrolment_tokens ADD COLUMN owner TEXT;
ALTER TABLE chef_tokens ADD COLUMN owner TEXT;
-- Whoever gave the user's link for choosing a password.
ALTER TABLE users ADD COLUMN owner TEXT;
-- The owner of the workflow's triggers.
ALTER TABLE workflows ADD COLUMN owner TEXT;
ALTER TABLE machine_groups ADD COLUMN owner TEXT;
ALTER TABLE health_checks ADD COLUMN owner TEXT;
ALTER TABLE executions ADD COLUMN owner TEXT;
CREATE INDEX tokens_by_owner ON tokens (owner);
CREATE INDEX enrolment_tokens_by_owner ON enrolment_tokens (owner);

-- A service account has rights and owns things, but cannot sign in.
ALTER TABLE users ADD COLUMN is_service BIGINT NOT NULL DEFAULT 0;

-- A workflow's latest version says who saved it. Triggers that have stopped because that account is gone stay stopped.
UPDATE workflows SET owner = (
    SELECT substr(v.account, 2, instr(v.account, '}') - 1) FROM workflow_versions v
    WHERE v.name = workflows.name AND v.version = workflows.version
);

-- This migration and the next search the audit log once for each thing. The next drops the index.
CREATE INDEX audit_by_action_and_target ON audit (action, target);

-- Who made each of the other things, and when. `is_live` says whether the thing can still act.
CREATE TABLE makers (
    kind       TEXT NOT NULL,
    item       TEXT NOT NULL,
    is_live    BIGINT NOT NULL,
    actor      TEXT,
    actor_kind TEXT,
    at         BIGINT,
    owner      TEXT,
    PRIMARY KEY (kind, item)
);
INSERT INTO makers (kind, item, is_live, actor, at)
    SELECT 'token', CAST(id AS TEXT), 1 - revoked, created_by, created_at FROM tokens;
INSERT INTO makers (kind, item, is_live, actor, at)
    SELECT 'enrolment', CAST(id AS TEXT),
        CASE WHEN revoked = 0 AND used < uses AND expires_at > (SELECT max(at) FROM events) THEN 1 ELSE 0 END,
        created_by, created_at
    FROM enrolment_tokens WHERE created_by <> '(bootstrap)';
INSERT INTO makers (kind, item, is_live, actor, at)
    SELECT 'chef', CAST(id AS TEXT), 1, created_by, created_at FROM chef_tokens;
INSERT INTO makers (kind, item, is_live, actor, at)
    SELECT 'execution', CAST(id AS TEXT), 1, started_by, started_at FROM executions
    WHERE finished_at IS NULL AND parent_id IS NULL AND trigger_name IS NULL;
-- A user and a token could have the same name. The audit log tells which of them acted at that moment.
UPDATE makers SET actor_kind = (SELECT min(a.actor_kind) FROM audit a WHERE a.at = makers.at AND a.actor = makers.actor);
UPDATE makers SET actor_kind = 'command_line' WHERE actor = 'command line' AND actor_kind IS NULL;

INSERT INTO makers (kind, item, is_live, actor, actor_kind, at)
    SELECT 'link', CAST(u.id AS TEXT), CASE WHEN u.link_expires_at > (SELECT max(at) FROM events) THEN 1 ELSE 0 END,
        a.actor, a.actor_kind, a.at
    FROM users u LEFT JOIN audit a
    ON a.id = (SELECT max(id) FROM audit WHERE action IN ('user.created', 'user.reset') AND target = u.name)
    WHERE u.link_digest IS NOT NULL;
INSERT INTO makers (kind, item, is_live, actor, actor_kind, at)
    SELECT 'group', g.name, 1, a.actor, a.actor_kind, a.at FROM machine_groups g LEFT JOIN audit a
    ON a.id = (SELECT max(id) FROM audit WHERE action = 'group.saved' AND target = g.name);
INSERT INTO makers (kind, item, is_live, actor, actor_kind, at)
    SELECT 'check', c.name, 1, a.actor, a.actor_kind, a.at FROM health_checks c LEFT JOIN audit a
    ON a.id = (SELECT max(id) FROM audit WHERE action = 'check.saved' AND target = c.name);
DELETE FROM makers WHERE actor_kind = 'command_line';

-- A user who was added later is another person with the same name.
UPDATE makers SET owner = (
    SELECT '{"user":' || CAST(u.id AS TEXT) || '}' FROM users u WHERE u.name = makers.actor AND u.created_at <= makers.at
) WHERE coalesce(actor_kind, 'user') = 'user';
-- Tokens can share a name. A token is the maker only if no other of that name was valid then.
UPDATE makers SET owner = (
    SELECT CASE WHEN count(*) = 1 AND max(t.revoked) = 0 THEN '{"token":' || CAST(max(t.id) AS TEXT) || '}' END
    FROM tokens t
    WHERE t.name = makers.actor AND t.created_at < makers.at AND t.expires_at > makers.at AND NOT EXISTS (
        SELECT 1 FROM audit a
        WHERE t.revoked = 1 AND a.at < makers.at AND a.action = 'token.revoked' AND a.target = t.name
        AND a.became LIKE '%"id":' || CAST(t.id AS TEXT) || ',%'
    )
) WHERE owner IS NULL AND coalesce(actor_kind, 'token') = 'token';
-- Chef does not send a refused report again, so a token whose maker has been demoted counts as having no maker left.
UPDATE makers SET owner = NULL WHERE kind = 'chef' AND owner IN (
    SELECT '{"user":' || CAST(id AS TEXT) || '}' FROM users WHERE rights NOT LIKE '%"access":"admin"%'
);

-- What can still act, and has no maker left, goes to a service account. The setting says which account that is.
INSERT INTO users (name, rights, epoch, created_at, is_service)
    SELECT 'former-users' || coalesce((SELECT '-' || CAST(created_at AS TEXT) FROM users WHERE name = 'former-users'), ''),
        '{"access":"admin","nodes":null,"workflows":null}', 0, coalesce((SELECT max(at) FROM events), 0), 1
    WHERE EXISTS (SELECT 1 FROM makers WHERE owner IS NULL AND is_live = 1);
INSERT INTO settings (name, value) SELECT 'former_users_account', CAST(id AS TEXT) FROM users WHERE is_service = 1;
UPDATE makers SET owner = (SELECT '{"user":' || CAST(id AS TEXT) || '}' FROM users WHERE is_service = 1)
    WHERE owner IS NULL AND is_live = 1;

UPDATE tokens SET owner = (SELECT owner FROM makers WHERE kind = 'token' AND item = CAST(tokens.id AS TEXT));
UPDATE enrolment_tokens
    SET owner = (SELECT owner FROM makers WHERE kind = 'enrolment' AND item = CAST(enrolment_tokens.id AS TEXT));
UPDATE chef_tokens SET owner = (SELECT owner FROM makers WHERE kind = 'chef' AND item = CAST(chef_tokens.id AS TEXT));
UPDATE users SET owner = (SELECT m.owner FROM makers m WHERE m.kind = 'link' AND m.item = CAST(users.id AS TEXT));
UPDATE machine_groups SET owner = (SELECT owner FROM makers WHERE kind = 'group' AND item = machine_groups.name);
UPDATE health_checks SET owner = (SELECT owner FROM makers WHERE kind = 'check' AND item = health_checks.name);

-- An automatic execution has the owner of what started it, and a child has that of the outermost execution.
UPDATE executions SET owner = coalesce(
    (SELECT m.owner FROM makers m WHERE m.kind = 'execution' AND m.item = CAST(executions.id AS TEXT)),
    (SELECT g.owner FROM machine_groups g WHERE 'group:' || g.name = executions.trigger_name),
    (SELECT c.owner FROM health_checks c WHERE 'check:' || c.name = executions.trigger_name),
    (SELECT w.owner FROM workflows w WHERE w.name = executions.workflow AND executions.trigger_name LIKE 'workflow:%')
) WHERE finished_at IS NULL AND parent_id IS NULL;
UPDATE executions SET owner = (
    SELECT r.owner FROM executions r JOIN execution_inputs i ON i.root = r.uuid
    WHERE i.execution_id = executions.id AND r.finished_at IS NULL
) WHERE finished_at IS NULL AND parent_id IS NOT NULL;
UPDATE enrolment_tokens SET owner = (
    SELECT max(e.owner) FROM machines m JOIN executions e ON e.id = m.execution_id WHERE m.name = enrolment_tokens.names
) WHERE created_by = '(bootstrap)' AND revoked = 0 AND used = 0;
DROP TABLE makers;

-- Why something is paused because its owner lacks the right for it. It is NULL otherwise.
ALTER TABLE workflows ADD COLUMN owner_pause TEXT;
ALTER TABLE machine_groups ADD COLUMN owner_pause TEXT;
ALTER TABLE health_checks ADD COLUMN owner_pause TEXT;
ALTER TABLE executions ADD COLUMN owner_pause TEXT;
