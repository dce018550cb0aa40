-- The account that started the impact. NULL stands for the command line.
ALTER TABLE impacts ADD COLUMN owner TEXT;
