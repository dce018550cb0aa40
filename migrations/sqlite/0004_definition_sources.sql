-- The YAML of a group or a check, as its author wrote it. It is null for one that was saved before this column existed.
ALTER TABLE machine_groups ADD COLUMN source TEXT;
ALTER TABLE health_checks ADD COLUMN source TEXT;
