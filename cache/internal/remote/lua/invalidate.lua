-- Removes an entry, lease included, and tells every instance.
--
-- KEYS[1]  the entry
-- ARGV[1]  the channel
-- ARGV[2]  the message
-- Replies  1
--
-- A rerun costs at most one more load.

redis.call('UNLINK', KEYS[1])
redis.call('PUBLISH', ARGV[1], ARGV[2])
return 1
