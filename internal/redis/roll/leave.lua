-- Takes an instance off the roll. The last to leave a dissolved roll deletes it.
--
-- KEYS[1]  the roll
-- ARGV[1]  the instance
-- Replies  1
--
-- A rerun finds it gone.

local key = KEYS[1]
redis.call('HDEL', key, 'c:' .. ARGV[1], 's:' .. ARGV[1], 'x:' .. ARGV[1])
if not redis.call('HMGET', key, 'dissolved')[1] then
  return 1
end
local fields = redis.call('HGETALL', key)
for i = 1, #fields, 2 do
  if string.sub(fields[i], 1, 2) == 's:' then
    return 1
  end
end
redis.call('DEL', key)
return 1
