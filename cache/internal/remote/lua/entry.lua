-- Functions for the scripts that read an entry. Each is joined to this file.
-- KEYS[1] is always the entry, whose format package entry describes.

local key = KEYS[1]

local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Returns the lease's token ('-' for none), its end (0: with the key), whether
-- someone waits, and the content. Returns nothing for a missing key, another
-- Redis type or another format.
local function read_entry()
  local raw = redis.pcall('GET', key)
  if type(raw) ~= 'string' then
    return nil
  end
  local _, last, token, ends, waited = string.find(raw, '^v1 (%S+) (%d+) (%S) ')
  if not last then
    return nil
  end
  return token, tonumber(ends), waited == 'w', string.sub(raw, last + 1)
end

local function format_entry(token, ends, waited, content)
  return string.format('v1 %s %d %s ', token, ends, waited and 'w' or '-') .. content
end

local function only_lease(content)
  return content == 'lease\n'
end

local function fingerprint(content)
  return string.sub(content, 1, 64)
end

-- Leases an entry that has a value, which must not expire under the lease.
local function lease_beside(token, lease_ms, waited, content)
  local ttl = math.max(redis.call('PTTL', key), lease_ms)
  local leased = format_entry(token, now_ms() + lease_ms, waited, content)
  redis.call('SET', key, leased, 'PX', string.format('%d', ttl))
end
