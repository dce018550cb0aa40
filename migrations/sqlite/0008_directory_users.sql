-- What is needed to check the groups of an LDAP or OIDC user again, after they have signed in.

-- The OIDC provider's refresh token, encrypted.
ALTER TABLE users ADD COLUMN refresh_token BLOB;
-- It is NULL once the user's sessions have been ended because their groups could not be confirmed.
ALTER TABLE users ADD COLUMN groups_confirmed_at BIGINT;
-- Why the last check did not confirm the groups.
ALTER TABLE users ADD COLUMN groups_problem TEXT;

UPDATE users SET groups_confirmed_at = signed_in_at WHERE subject IS NOT NULL;

-- The user who made a token, directly or through other tokens, and has therefore seen its secret.
ALTER TABLE tokens ADD COLUMN maker TEXT;
-- Whether an admin has chosen that the token outlasts its maker.
ALTER TABLE tokens ADD COLUMN is_handed_over BIGINT NOT NULL DEFAULT 0;
-- The name of the maker of the token that started an execution.
ALTER TABLE executions ADD COLUMN token_maker TEXT;

WITH RECURSIVE made (id, maker) AS (
    SELECT id, owner FROM tokens WHERE owner LIKE '{"user":%'
    UNION SELECT t.id, made.maker FROM tokens t JOIN made ON t.owner = '{"token":' || CAST(made.id AS TEXT) || '}'
)
UPDATE tokens SET maker = (SELECT maker FROM made WHERE made.id = tokens.id);
