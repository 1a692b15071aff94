-- The start of every script that serves an owner: reads the cart, whose format
-- format.go describes, and puts back one that Redis lost.
--
-- KEYS[1]  the cart
-- KEYS[2]  only with a database: the partition's unsaved carts
-- ARGV[1]  IdleTTL, and ARGV[2] MaxAge, in milliseconds
-- ARGV[3]  the owner
-- ARGV[4]  the placeholder that the caller saw before it read the database, or ''
-- ARGV[5]  what it read there
-- Replies  {'unreadable'}
--          {'load', placeholder}  read the database, and call again

local key, unsaved_key = KEYS[1], KEYS[2]
local find, format, sub = string.find, string.format, string.sub

local clock = redis.call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local now = math.floor(now_us / 1000)

local raw = redis.call('GET', key)
local restored = false
if not raw or sub(raw, 1, 11) == 'v1 loading ' then
  -- A reading of the database counts only if the placeholder has been here since
  -- before it. Otherwise the cart may have been restored, changed, saved and
  -- evicted again in between.
  if not unsaved_key then
    raw = 'v1 none 0 0 0 0 0 0\n\n'
  elseif raw == ARGV[4] then
    raw, restored = ARGV[5], true
  else
    if not raw then
      raw = format('v1 loading %d', now_us)
      redis.call('SET', key, raw, 'PX', '60000')
    end
    return {'load', raw}
  end
end

local _, header_end, state, version, written, count, lines_size, merges_size, ids_size =
  find(raw, '^v1 (%l+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+)')
if state ~= 'cart' and state ~= 'none' or #raw ~= header_end + lines_size + merges_size + ids_size + 2 then
  return {'unreadable'}
end
local exists = state == 'cart' and written + ARGV[2] > now
local lines_end = header_end + lines_size
local ids_at = lines_end + merges_size + 3

local function lifetime()
  return format('%d', math.min(tonumber(ARGV[1]), exists and written + ARGV[2] - now or 600000))
end

if restored then
  redis.call('SET', key, raw, 'PX', lifetime())
end

-- Returns the cart as it is, after renewing its TTL. An unsaved cart has none.
local function unchanged()
  if not exists then
    return ''
  end
  redis.call('PEXPIRE', key, lifetime(), 'XX')
  return raw
end

local function stored_lines()
  return exists and sub(raw, header_end + 1, lines_end) or ''
end

local function stored_merges()
  return exists and merges_size ~= '0' and sub(raw, lines_end + 2, ids_at - 2) or ''
end

local function has_applied(id)
  return exists and find(raw, id, ids_at, true)
end

-- The size of 2,000 lasting IDs, and of 64 brief ones.
local LASTING_SIZE, BRIEF_SIZE = 20000, 640
local dot = exists and find(raw, '.', ids_at, true)

-- Returns the cart's IDs with one more, which may push out the oldest of its kind.
local function ids_with(id, brief)
  if not exists then
    return brief and '.' .. id or id
  end
  local lasting_end = dot and dot - 1 or #raw
  if brief then
    return sub(raw, ids_at, lasting_end) .. '.' .. sub(raw, math.max(lasting_end + 2, #raw + #id - BRIEF_SIZE + 1)) .. id
  end
  return sub(raw, math.max(ids_at, lasting_end + #id - LASTING_SIZE + 1), lasting_end) .. id .. sub(raw, lasting_end + 1)
end

-- Writes the cart's next version. The cart comes after its mark: if an ACL refuses
-- either command, the most that is left is a mark on a cart that has not changed.
local function write(lines, line_count, merges, id, brief)
  local ids = ids_with(id, brief)
  local text = format('v1 cart %d %d %d %d %d %d', math.max(version + 1, now_us), now, line_count, #lines, #merges, #ids)
    .. lines .. '\n' .. merges .. '\n' .. ids
  if unsaved_key then
    redis.call('ZADD', unsaved_key, 'NX', format('%d', now_us), ARGV[3])
    redis.call('SET', key, text)
  else
    redis.call('SET', key, text, 'PX', tonumber(ARGV[1]) < tonumber(ARGV[2]) and ARGV[1] or ARGV[2])
  end
  return text
end
