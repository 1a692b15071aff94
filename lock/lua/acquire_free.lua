-- The commonest acquisition, of a lock that nobody has or wants. Anything else falls
-- through to acquire.lua, which describes the arguments.

if ARGV[5] == '0' and redis.call('EXISTS', holder_key, queue_key, gave_up_key) == 0 then
  return {'granted', grant(owner, ttl, now_us())}
end
