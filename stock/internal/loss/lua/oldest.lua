-- Finds where a shard's journal begins.
--
-- KEYS     the shard, the journal
-- Replies  {the shard's state or '', the position of the oldest entry or ''}
--
-- It changes nothing.

local oldest = redis.call('XRANGE', KEYS[2], '-', '+', 'COUNT', '1')[1]
return {redis.call('GET', KEYS[1]) or '', oldest and string.match(oldest[1], '^%d+') or ''}
