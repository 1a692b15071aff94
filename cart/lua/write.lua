-- Follows cart.lua, with the functions that take its cart apart and write the next.

local function set_deadline(milliseconds)
  redis.call('ZADD', index_key, format('%d', now_us + milliseconds * 1000), ARGV[3])
end

-- Returns the cart as it is, after renewing its deadline or TTL. An unsaved cart has neither.
local function unchanged()
  if not exists then
    return ''
  end
  local left = math.min(tonumber(ARGV[1]), ARGV[2] - age)
  if doubt_key then
    redis.call('PEXPIRE', key, format('%d', left), 'XX')
  else
    redis.call('PERSIST', key) -- first, so that a full Redis allows the rest
    set_deadline(left)
  end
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
  if doubt_key then
    redis.call('ZADD', index_key, 'NX', format('%d', now_us), ARGV[3])
  else
    set_deadline(math.min(tonumber(ARGV[1]), tonumber(ARGV[2])))
  end
  redis.call('SET', key, text)
  return text
end
