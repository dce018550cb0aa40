-- An execution is parked when one of its rows cannot be used. Nothing drives it until a person resumes or cancels it.
ALTER TABLE executions ADD COLUMN parked BIGINT NOT NULL DEFAULT 0;
CREATE INDEX executions_parked ON executions (id) WHERE parked = 1;
