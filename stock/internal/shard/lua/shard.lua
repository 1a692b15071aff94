-- The start of every script: the clock, the shard's state and its journal.
-- Package record describes what is stored.
--
-- ARGV[1]  the store's ID
-- Errors   STOCKLOST, STOCKFORMAT and NOPERM, before anything is written

local format, match = string.format, string.match

local clock = redis.call('TIME')
local now_us = clock[1] * 1000000 + clock[2]
local now = math.floor(now_us / 1000)

local function unreadable(what)
  return redis.error_reply('STOCKFORMAT ' .. what .. ' is in an unknown format')
end

-- Returns the shard, or nil and the script's reply.
local function open_shard(raw)
  if not raw then
    return nil, redis.error_reply('STOCKLOST its state is gone')
  end
  local head, store, journal, status, epoch, position, events, trimmed =
    match(raw, '^(v1 (%w+) %d+ ([01]) (%l+) (%d+)) (%d+) (%d+) (%d+)$')
  if not head then
    return nil, unreadable('the shard')
  elseif store ~= ARGV[1] then
    return nil, redis.error_reply('STOCKLOST it was wiped and then created anew')
  elseif status ~= 'open' then
    return nil, redis.error_reply('STOCKLOST it is being restored')
  end
  return {
    head = head,
    journal = journal == '1',
    epoch = epoch,
    -- Following the clock keeps positions unique after a failover or a wipe.
    position = math.max(position + 1, now_us),
    events = tonumber(events),
    trimmed = tonumber(trimmed),
    changed = false,
  }
end

local entry, entry_events, last_tail = {}, 0, nil

-- Notes an event. The tail starts with a space and ends with a newline, and is
-- left out where it repeats the one before.
local function emit(shard, subject, tail)
  shard.changed = true
  if shard.journal then
    entry_events = entry_events + 1
    entry[2 * entry_events - 1] = subject
    entry[2 * entry_events] = tail == last_tail and '\n' or tail
    last_tail = tail
  end
end

-- Ends the script if the caller's ACL refuses a command. Redis keeps what a script
-- wrote before it failed, so each write is checked before the first is made. The
-- arguments need only be enough for a valid command. miniredis has no ACLs.
local function check_rights(name, key, ...)
  if redis.acl_check_cmd and not redis.acl_check_cmd(name, key, ...) then
    error(redis.error_reply('NOPERM the ACL does not let this user run ' .. name))
  end
end

-- Writes wait here until everything has been checked.
local later = {}

-- Writes the journal entry, the shard and the strings (key, value, ...), then
-- the rest. Only the first write can be refused for lack of memory.
local function commit(shard, shard_key, journal_key, strings)
  local events = shard.events + entry_events
  for i = 1, #later do
    check_rights(unpack(later[i], 1, math.min(#later[i], 4)))
  end
  check_rights('MSET', shard_key, '')
  if entry_events > 0 then
    check_rights('XADD', journal_key, '*', 'v1', '')
    redis.call('XADD', journal_key, format('%d-0', shard.position),
      'v1', format('%d %d\n', events, now) .. table.concat(entry))
  end
  local last = shard.position + math.max(entry_events - 1, 0)
  strings[#strings + 1] = shard_key
  strings[#strings + 1] = format('%s %d %d %d', shard.head, last, events, shard.trimmed)
  redis.call('MSET', unpack(strings))
  for i = 1, #later do
    redis.call(unpack(later[i]))
  end
end
