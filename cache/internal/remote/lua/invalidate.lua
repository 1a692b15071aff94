-- Removes an entry, lease included, and tells every instance.
--
-- KEYS[1]  the entry
-- KEYS[2]  optional: its notice
-- ARGV[1]  the channel
-- ARGV[2]  the message
-- Replies  2 if there surely is no notice, or else 1
--
-- A rerun costs at most one more load.

redis.call('UNLINK', KEYS[1])
redis.call('PUBLISH', ARGV[1], ARGV[2])
return KEYS[2] and redis.call('PTTL', KEYS[2]) == -2 and 2 or 1
