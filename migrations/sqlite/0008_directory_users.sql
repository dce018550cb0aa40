-- What is needed to check the groups of an LDAP or OIDC user again, after they have signed in.

-- The OIDC provider's refresh token, encrypted.
ALTER TABLE users ADD COLUMN refresh_token BLOB;
-- It is NULL once the user's sessions have been ended because their groups could not be confirmed.
ALTER TABLE users ADD COLUMN groups_confirmed_at BIGINT;
-- Why the last check did not confirm the groups.
ALTER TABLE users ADD COLUMN groups_problem TEXT;

UPDATE users SET groups_confirmed_at = signed_in_at WHERE subject IS NOT NULL;
