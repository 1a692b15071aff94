-- Dismisses every instance on a roll, or deletes the roll if it has none. roll.lua
-- describes its fields.
--
-- KEYS[1]  the roll
-- ARGV[1]  the channel that makes instances check in
-- Replies  the number of instances that have checked in lately
--
-- An instance that is silent may only be paused, and would take a missing roll for a
-- wipe. So the roll waits for it as long as it would remember it. A rerun does the same.

local RUNNING_WITHIN, FORGET_AFTER = 5000, 86400000

local key, clock = KEYS[1], redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

-- A full Redis refuses a script's first write only if that could grow memory.
redis.call('HDEL', key, '')

local fields, listed, running = redis.call('HGETALL', key), 0, 0
for i = 1, #fields, 2 do
  if string.sub(fields[i], 1, 2) == 's:' then
    redis.call('HSET', key, 'x:' .. string.sub(fields[i], 3), '1')
    listed = listed + 1
    if now - (string.match(fields[i + 1], '^%d+') or 0) < RUNNING_WITHIN then
      running = running + 1
    end
  end
end
if listed == 0 then
  redis.call('DEL', key)
  return 0
end
redis.call('HSET', key, 'dissolved', '1')
redis.call('PEXPIRE', key, FORGET_AFTER)
redis.pcall('PUBLISH', ARGV[1], 'dissolved')
return running
