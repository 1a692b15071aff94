-- Lists what is due on a shard.
--
-- KEYS     the shard, the holds, the ended orders, the doomed SKUs, the expiring keys
-- ARGV[2]  the most holds and keys to list, and about the most ended orders
-- Replies  {the journal's backlog, {expired holds}, {entries of ended orders past
--          Retention}, {SKUs to delete}, {keys to delete}, Redis time, the shard's format}
--
-- It changes nothing.

local forgettable, orders = {}, 0
while orders < tonumber(ARGV[2]) do
  local batch = redis.call('LINDEX', KEYS[3], #forgettable)
  if not batch or tonumber(string.match(batch, '^%d+') or 0) > shard.now then
    break
  end
  forgettable[#forgettable + 1] = batch
  orders = orders + math.max(select(2, string.gsub(batch, ' ', ' ')), 1)
end

local deadline = string.format('%d', shard.now)
return {
  shard.events - shard.trimmed,
  redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', deadline, 'LIMIT', '0', ARGV[2]),
  forgettable,
  redis.call('ZRANGEBYSCORE', KEYS[4], '-inf', deadline, 'LIMIT', '0', '16'),
  redis.call('ZRANGEBYSCORE', KEYS[5], '-inf', deadline, 'LIMIT', '0', ARGV[2]),
  shard.now,
  shard.format,
}
