-- The start of each repair. It reads no more of a cache entry than its lease.
--
-- KEYS[1]  a key under cache:
-- ARGV[1]  'true' for a preview, which gives the same reply and changes nothing

local key, preview = KEYS[1], ARGV[1] == 'true'
local kind = redis.call('TYPE', key).ok

-- Returns when the entry's lease ends, in Unix milliseconds, or 0 if the entry is
-- only a lease and ends with the key. Returns nothing if there is no lease.
local function lease_end()
  if kind ~= 'string' then
    return nil
  end
  local token, ends, content = string.match(redis.call('GETRANGE', key, '0', '255'), '^v1 (%S+) (%d+) %S (.*)')
  if content == 'lease\n' then
    return 0
  end
  return token and token ~= '-' and tonumber(ends) or nil
end
