-- Reads from the journal the events that placed and amended some orders, and that last changed them.
-- For an order that was sold, that is every change from the sale on.
--
-- KEYS     the shard, the journal; then the orders
-- Replies  {a letter for each order, event, event...}. A letter is 'k' if the order is
--          known, or '-'. An event is '<position> <a journal entry with only that event>'.
--          One that every consumer has had may be gone, and is left out.
--
-- It changes nothing.

local find, match, sub = string.find, string.match, string.sub
local reply, letters, entries = {''}, {}, {}

-- Adds an event to the reply. Returns the earlier position that the pattern finds in it.
local function recall(position, name, pattern)
  if not entries[position] then
    local found = redis.call('XRANGE', KEYS[2], position .. '-0', position .. '-0')[1]
    entries[position] = found and found[2][2] or ''
  end
  local text = entries[position]
  local starts = find(text, '\n' .. name .. ' ', 1, true) or find(text, '\n' .. name .. '\n', 1, true)
  if not starts then
    return
  end
  -- A line with only a subject repeats the last line before it that has more.
  local _, earlier = string.gsub(sub(text, 1, starts - 1), '\n', '')
  local tail = match(sub(text, 1, (find(text, '\n', starts + 1, true))), '^.*\n[^ \n]+( [^\n]*\n)')
  reply[#reply + 1] = string.format('%d 0', position + earlier) .. match(text, ' %d+\n') .. name .. tail
  return match(tail, pattern)
end

local function recall_chain(position, name, pattern)
  while position do
    local earlier = recall(position, name, pattern)
    position = earlier and tonumber(earlier) < tonumber(position) and earlier
  end
end

for i, order in ipairs(redis.call('MGET', unpack(KEYS, 3))) do
  letters[i] = order and 'k' or '-'
  if order then
    local name, placed, changed = sub(KEYS[2 + i], shard.name_at), match(order, '^%u (%d+) '), match(order, ' at=(%d+)$')
    recall_chain(placed, name, ' was=(%d+)')
    recall_chain(changed, name, ' at=(%d+)')
  end
end
reply[1] = table.concat(letters)
return reply
