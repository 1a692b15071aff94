-- The commonest acquisition: an exclusive one, of a lock that nobody has or wants. It comes
-- first, since defining Lua functions costs more than these commands. Anything else falls
-- through to acquire.lua, which describes the arguments.
--
-- Replies  the token, as an integer

if not ARGV[4] and string.sub(ARGV[1], -1) == 'x' and redis.call('EXISTS', KEYS[1], KEYS[3], KEYS[5]) == 0 then
  local clock = redis.call('TIME')
  local token = clock[1] * 1000000 + clock[2]
  local deadline = math.floor(token / 1000) + ARGV[2]
  local text = string.format('%d', token)
  local last = redis.call('SET', KEYS[2], text, 'PX', string.format('%d', 3 * ARGV[2]), 'GET')
  if last and (tonumber(last) or 0) >= token then
    token = last + 1
    text = string.format('%d', token)
    redis.call('SET', KEYS[2], text, 'KEEPTTL')
  end
  redis.call('SET', KEYS[1], string.format('%s %s %d', ARGV[1], text, deadline))
  return token
end
