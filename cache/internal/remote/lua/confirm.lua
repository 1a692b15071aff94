-- Stands for removals that have run already. Sent as a durable command, it waits until
-- the replicas have them, and has them remembered.
--
-- KEYS[1]  picks the primary; it is not touched
-- ARGV[1]  the memo
-- Replies  1

return 1
