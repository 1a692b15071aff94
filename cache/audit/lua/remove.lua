-- Removes an entry as an eviction would. The row has not changed, so copies in memory
-- stay good and nothing is published. An entry under a lease is left alone: without
-- its lease a load would be wasted, and a second one would start beside it.
--
-- ARGV[2]  optional: the key is removed only if it is over so many bytes
-- Replies  1, or 0 if the key is gone, leased or small enough
--
-- A rerun costs at most one more load.

if kind == 'none' then
  return 0
end
if ARGV[2] then
  local size = kind == 'string' and redis.call('STRLEN', key) or redis.call('MEMORY', 'USAGE', key)
  if size <= tonumber(ARGV[2]) then
    return 0
  end
end

local ends = lease_end()
if ends == 0 or ends and ends > redis.call('TIME')[1] * 1000 then
  return 0
end
if not preview then
  redis.call('UNLINK', key)
end
return 1
