ALTER TABLE jobs ADD COLUMN exit_code BIGINT;
-- The `_sensitive` value of the task's result, encrypted.
ALTER TABLE jobs ADD COLUMN sealed_output BYTEA;

-- Whether the execution's owner needs the right to run commands.
ALTER TABLE executions ADD COLUMN runs_commands BIGINT NOT NULL DEFAULT 0;
