-- The user that an entry is filed under, beside its actor: the owner of a token, or the name that a stranger tried.
ALTER TABLE audit ADD COLUMN person TEXT;
-- The owner of the token that started an execution, who cannot be the second person of its approvals.
ALTER TABLE executions ADD COLUMN started_for TEXT;

-- The names of removed users, under which the audit log files what their tokens and their names are tried for.
CREATE TABLE removed_users (
    -- The id is not known for those who were removed before this table existed.
    user_id BIGINT UNIQUE,
    name    TEXT NOT NULL
);
CREATE INDEX removed_users_by_name ON removed_users (name);
INSERT INTO removed_users (name) SELECT DISTINCT target FROM audit WHERE action = 'user.removed';

UPDATE audit SET person = target
WHERE action = 'session.refused' AND target IN (SELECT name FROM users UNION SELECT name FROM removed_users);

-- Each API token, with the entries between which it could act. Tokens can share a name, so those tell them apart.
CREATE TABLE token_lives AS
SELECT t.id, t.name, t.expires_at, coalesce(made.id, 0) AS made_in, made.at AS made_at,
    made.actor AS maker, made.actor_kind AS maker_kind, revoked.id AS revoked_in
FROM tokens t
LEFT JOIN audit made ON made.action = 'token.created' AND made.at = t.created_at AND made.target = t.name
LEFT JOIN audit revoked ON revoked.action = 'token.revoked' AND revoked.target = t.name
    AND revoked.became LIKE '%"id":' || CAST(t.id AS TEXT) || ',%';
CREATE INDEX token_lives_by_name ON token_lives (name);

-- Each user who may be at the end of a token's chain of makers. The empty name stands for no user that is known.
CREATE TABLE token_people AS
WITH RECURSIVE found (id, person) AS (
    SELECT id, CASE WHEN maker_kind = 'user' THEN maker ELSE '' END FROM token_lives
    WHERE coalesce(maker_kind, '') <> 'token'
    UNION
    SELECT child.id, found.person
    FROM found
    JOIN token_lives parent ON parent.id = found.id
    JOIN token_lives child ON child.maker_kind = 'token' AND child.maker = parent.name
        AND child.made_in > parent.made_in AND child.made_in < coalesce(parent.revoked_in, child.made_in + 1)
        AND child.made_at < parent.expires_at
)
SELECT id, person FROM found;
CREATE INDEX token_people_by_id ON token_people (id);

-- An entry gets a person only if all the tokens that could have made it lead to the same one.
UPDATE audit SET person = (
    SELECT CASE WHEN min(p.person) = max(p.person) THEN nullif(min(p.person), '') END
    FROM token_lives t JOIN token_people p ON p.id = t.id
    WHERE t.name = audit.actor AND audit.id > t.made_in AND audit.id <= coalesce(t.revoked_in, audit.id)
        AND audit.at < t.expires_at
) WHERE actor_kind = 'token';
DROP TABLE token_people;
DROP TABLE token_lives;

UPDATE executions SET started_for = (
    SELECT max(a.person) FROM audit a
    WHERE a.at = executions.started_at AND a.action = 'execution.started' AND a.target = CAST(executions.id AS TEXT)
) WHERE parent_id IS NULL AND trigger_name IS NULL;

DROP INDEX audit_by_action_and_target;
DROP INDEX audit_by_actor;
CREATE INDEX audit_by_actor ON audit (lower(actor), id);
CREATE INDEX audit_by_person ON audit (lower(person), id);
