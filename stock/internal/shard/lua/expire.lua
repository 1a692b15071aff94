-- Deletes keys whose deadline has passed. It only removes, so it also runs when
-- Redis is full.
--
-- KEYS     the shard, the expiring keys; then those that the caller found to be due
-- Replies  1
--
-- A rerun, or another instance, finds them gone or given a later deadline.

local due = {}
for _, name in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', string.format('%d', shard.now), 'LIMIT', '0', #KEYS - 2)) do
  due[name] = true
end
shard.check_rights('ZREM', KEYS[2], '')
for i = 3, #KEYS do
  local name = string.sub(KEYS[i], shard.name_at - 2)
  if due[name] then
    -- A deleted SKU may have been created again.
    if string.sub(name, 1, 2) ~= 's:' or string.find(redis.call('GET', KEYS[i]) or '', ' gone ', 1, true) then
      redis.call('DEL', KEYS[i])
    end
    redis.call('ZREM', KEYS[2], name)
  end
end
return 1
