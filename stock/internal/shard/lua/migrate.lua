-- Takes one step of a shard's way from v1 to v2. Any step makes the release that wrote
-- v1 refuse the shard, so that no more keys get a TTL.
--
-- KEYS     the shard, the expiring keys; then keys whose TTL is to become a deadline
-- ARGV[2]  'last' once the caller has brought every such key since its first step
-- Replies  1
--
-- A rerun finds no TTLs.

for i = 3, #KEYS do
  local left = redis.call('PTTL', KEYS[i])
  if left >= 0 then
    shard.later({'ZADD', KEYS[2], string.format('%d', shard.now + left), string.sub(KEYS[i], shard.name_at - 2)})
    shard.later({'PERSIST', KEYS[i]})
  end
end
if ARGV[2] == 'last' and shard.format == 'v1+' then -- it is v1 if a failover undid the first step
  shard.format = 'v2'
end
shard.commit({})
return 1
