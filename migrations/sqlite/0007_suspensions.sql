-- A restore suspends every user and token, since any of them may have been removed after the backup was made.
ALTER TABLE users ADD COLUMN suspended BIGINT NOT NULL DEFAULT 0;
ALTER TABLE tokens ADD COLUMN suspended BIGINT NOT NULL DEFAULT 0;
ALTER TABLE enrolment_tokens ADD COLUMN suspended BIGINT NOT NULL DEFAULT 0;
ALTER TABLE chef_tokens ADD COLUMN suspended BIGINT NOT NULL DEFAULT 0;

-- Every page counts what is suspended, and these two tables may have a row for each node.
CREATE INDEX enrolment_tokens_suspended ON enrolment_tokens (id) WHERE suspended = 1;
CREATE INDEX chef_tokens_suspended ON chef_tokens (id) WHERE suspended = 1;

-- Whether the machine was made after the backup, and was then found at its provider.
ALTER TABLE machines ADD COLUMN adopted BIGINT NOT NULL DEFAULT 0;
