-- Gives a TTL to a key that has none. An entry's freshness is in its value, and stays.
--
-- ARGV[2]  the TTL in milliseconds
-- Replies  1, or 0 if the key is gone or has a TTL
--
-- A rerun finds the TTL.

if redis.call('PTTL', key) ~= -1 then
  return 0
end
if not preview then
  -- Readers wait for a bare lease for as long as its TTL runs, so it gets only a lease's.
  redis.call('PEXPIRE', key, lease_end() == 0 and '1500' or ARGV[2])
end
return 1
