-- Reads orders, and the requests that were made on them.
--
-- KEYS     the shard, then the strings to read
-- Replies  {Redis time, {their values}, the shard}
--
-- It changes nothing.

return {shard.now, redis.call('MGET', unpack(KEYS, 2)), shard.raw}
