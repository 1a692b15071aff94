-- Lists what is due on a shard.
--
-- KEYS     the shard, the holds, the ended orders, the doomed SKUs
-- ARGV[2]  the most holds to list, and about the most ended orders
-- Replies  {the journal's backlog, {expired holds}, {entries of ended orders
--          past Retention}, {SKUs to delete}, Redis time}
--
-- It changes nothing.

local shard, failure = open_shard(redis.call('GET', KEYS[1]))
if not shard then
  return failure
end

local forgettable, orders = {}, 0
while orders < tonumber(ARGV[2]) do
  local batch = redis.call('LINDEX', KEYS[3], #forgettable)
  if not batch or tonumber(match(batch, '^%d+') or 0) > now then
    break
  end
  forgettable[#forgettable + 1] = batch
  orders = orders + math.max(select(2, string.gsub(batch, ' ', ' ')), 1)
end

local deadline = format('%d', now)
return {
  shard.events - shard.trimmed,
  redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', deadline, 'LIMIT', '0', ARGV[2]),
  forgettable,
  redis.call('ZRANGEBYSCORE', KEYS[4], '-inf', deadline, 'LIMIT', '0', '16'),
  now,
}
