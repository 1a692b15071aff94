-- The start of every script that serves an owner: reads the cart, whose format
-- format.go describes, and puts back one that Redis lost. It makes no closure and no
-- table, which are most of what a short script costs.
--
-- KEYS     with no database: the cart, the partition's deadlines
--          with one: the cart, the partition's unsaved carts, its doubt
-- ARGV[1]  IdleTTL, and ARGV[2] MaxAge, in milliseconds
-- ARGV[3]  the owner
-- ARGV[4]  the text of the 'load' or 'verify' that the caller has obeyed, or ''
-- ARGV[5]  what it read in the database
-- Replies  {'unreadable'}
--          {'verify', text}  make sure that Redis was not just wiped, and call again
--          {'load', text}    do that, read the database, and call again

local key, index_key, doubt_key = KEYS[1], KEYS[2], KEYS[3]
local find, format, sub = string.find, string.format, string.sub

local clock = redis.call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local now = (now_us - now_us % 1000) / 1000

local raw = redis.call('GET', key)
local restored = false
if not raw or find(raw, '^v1 loading ') then
  if not doubt_key then
    -- After a wipe, a new cart would have a later version than the one that is about
    -- to be handed back. The member '*' shows that there was no wipe since a caller
    -- last made sure. No owner is spelled so, and its deadline never comes.
    if ARGV[4] == '*' then
      redis.pcall('ZADD', index_key, '9000000000000000', '*')
    elseif not redis.call('ZSCORE', index_key, '*') then
      return {'verify', '*'}
    end
    raw = 'v1 none 0 0 0 0 0 0\n\n'
  elseif raw == ARGV[4] then
    -- A reading of the database counts only if the placeholder has been here since
    -- before it. Otherwise the cart may have been restored, changed, saved and
    -- evicted again in between.
    raw, restored = ARGV[5], true
  else
    if not raw then
      raw = format('v1 loading %d', now_us)
      redis.call('SET', key, raw, 'PX', '60000')
    end
    return {'load', raw}
  end
elseif doubt_key then
  -- Redis may have gone back in time. A change to a cart that is older than its row
  -- would get a later version than the row, and be saved over it.
  local doubt = redis.call('GET', doubt_key)
  if doubt and doubt ~= ARGV[4] then
    return {'load', doubt}
  elseif doubt then
    local here = string.match(raw, '^v1 %l+ (%d+) ')
    if here and tonumber(here) < tonumber(string.match(ARGV[5], '^v1 %l+ (%d+) ')) then
      raw, restored = ARGV[5], true
    end
  end
end

local _, header_end, state, version, written, count, lines_size, merges_size, ids_size =
  find(raw, '^v1 (%l+) (%d+) (%d+) (%d+) (%d+) (%d+) (%d+)')
if state ~= 'cart' and state ~= 'none' then
  return {'unreadable'}
end
local lines_end = header_end + lines_size
local ids_at = lines_end + merges_size + 3
if #raw ~= ids_at + ids_size - 1 then
  return {'unreadable'}
end
local age = now - written
local exists = state == 'cart' and age < tonumber(ARGV[2])
if exists and not doubt_key and age >= tonumber(ARGV[1]) then
  -- Only a read can have kept it. One that v1 wrote still goes by its TTL.
  exists = tonumber(redis.call('ZSCORE', index_key, ARGV[3]) or 0) > now_us or redis.call('PTTL', key) > 0
end
if restored then
  redis.call('SET', key, raw, 'PX', format('%d', math.min(tonumber(ARGV[1]), exists and ARGV[2] - age or 600000)))
end

-- The size of 2,000 lasting IDs, and of 64 brief ones.
local LASTING_SIZE, BRIEF_SIZE = 20000, 640
local dot = exists and find(raw, '.', ids_at, true)
