-- Closes a surviving shard's books with lost ones: from now on it neither gives
-- to their old epochs nor takes from them.
--
-- KEYS     the shard, the peers
-- ARGV[2]  their new epoch
-- Then     their indexes
-- Replies  1
--
-- Epochs only rise, so reruns and stragglers change nothing.

for i = 3, #ARGV do
  if tonumber(redis.call('HGET', KEYS[2], ARGV[i]) or 0) <= tonumber(ARGV[2]) then
    redis.call('HSET', KEYS[2], ARGV[i], ARGV[2])
  end
end
return 1
