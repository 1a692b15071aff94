-- The commonest release, by a holder for whom nobody waits. Anything else falls
-- through to release.lua, which describes the arguments.

if not ARGV[3] and redis.call('EXISTS', KEYS[3]) == 0 then
  local value = redis.call('GET', KEYS[1])
  if value and string.find(value, ARGV[1] .. ' ', 1, true) == 1 then
    return redis.call('DEL', KEYS[1])
  end
end
