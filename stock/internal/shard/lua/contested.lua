-- Lists the pinned holds that are overdue or cancelled.
--
-- KEYS     the shard, the holds
-- ARGV[2]  the score from which holds are pinned
-- ARGV[3]  how many to pass over
-- ARGV[4]  the most to list
-- Replies  their names
--
-- It changes nothing.

return redis.call('ZRANGEBYSCORE', KEYS[2], ARGV[2], string.format('%d', ARGV[2] + shard.now), 'LIMIT', ARGV[3], ARGV[4])
