-- The commonest release, by a holder for whom nobody waits. Anything else falls
-- through to release.lua, which describes the arguments.

local holder = redis.call('GET', KEYS[1])
local held = holder and string.sub(holder, 1, #ARGV[1] + 1) == ARGV[1] .. ' '
if held and ARGV[3] == '0' and redis.call('EXISTS', KEYS[3]) == 0 then
  return redis.call('DEL', KEYS[1])
end
