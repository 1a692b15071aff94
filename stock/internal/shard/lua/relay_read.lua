-- Reads a consumer's next entries, and takes its lease if there are any.
--
-- ARGV[3]  the caller's token
-- ARGV[4]  the lease's length in milliseconds
-- ARGV[5]  about the most events to read
-- Then     the consumers that the caller knows, to register again after a restore
-- Replies  {'removed', one of those}, {'missed', one that it has just registered, the
--          events trimmed before that}, {'idle'}, or {'entries', id, text, id, text...}
--
-- A rerun finds its own lease, and reads the same entries or more.

for i = 6, #ARGV do
  local cursor = redis.call('HGET', journal.keys.consumers, ARGV[i])
  if not cursor then
    journal.register(ARGV[i])
    if shard.trimmed > 0 then
      return {'missed', ARGV[i], string.format('%d', shard.trimmed)}
    end
  elseif cursor == 'removed' then
    return {'removed', ARGV[i]}
  end
end
local position, events = string.match(redis.call('HGET', journal.keys.consumers, journal.consumer) or '', '^(%d+) (%d+)$')
if not position then
  return redis.error_reply('STOCKFORMAT a consumer is in an unknown format')
end
local holder = redis.call('GET', journal.keys.lease)
if tonumber(events) >= shard.events or holder and holder ~= ARGV[3] then
  if shard.trimmed < tonumber(events) then
    journal.trim() -- a restore put it off, and a full journal gets no event that would bring it on
  end
  return {'idle'}
end

local reply, enough, bytes = {'entries'}, events + ARGV[5], 0
repeat
  local page = redis.call('XRANGE', journal.keys.entries, position .. '-1', '+', 'COUNT', '16')
  for _, found in ipairs(page) do
    if tonumber(events) >= enough or bytes > 1000000 then
      page = {}
      break
    end
    local text = found[2][2]
    position, events, bytes = string.match(found[1], '^%d+'), string.match(text, '^%d+'), bytes + #text
    if found[2][1] ~= 'v1' or not events then
      return redis.error_reply('STOCKFORMAT a journal entry is in an unknown format')
    end
    reply[#reply + 1] = position
    reply[#reply + 1] = text
  end
until #page < 16
if #reply == 1 then
  return redis.error_reply('STOCKFORMAT the journal, which lacks entries, is in an unknown format')
end

journal.write_even_if_full()
redis.call('SET', journal.keys.lease, ARGV[3], 'PX', ARGV[4])
return reply
