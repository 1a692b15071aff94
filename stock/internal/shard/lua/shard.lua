-- The prelude of every script: it opens the shard, and hands over the table shard.
-- Package record describes what is stored.
--
-- KEYS[1]  the shard
-- KEYS[2]  its journal, for a script that emits events
-- ARGV[1]  the store's ID
-- Errors   STOCKLOST, STOCKFORMAT and NOPERM, before anything is written

local shard
do
  local raw = redis.call('GET', KEYS[1])
  if not raw then
    return redis.error_reply('STOCKLOST a shard is gone')
  end
  local format, head, store, journaled, status, epoch, last, events, trimmed =
    string.match(raw, '^(%S+) ((%w+) %d+ ([01]) (%l+) (%d+)) (%d+) (%d+) (%d+)$')
  if format ~= 'v2' and format ~= 'v1+' and format ~= 'v1' then
    return redis.error_reply('STOCKFORMAT the shard is in an unknown format')
  elseif store ~= ARGV[1] then
    return redis.error_reply('STOCKLOST the store was wiped and then created anew')
  elseif status ~= 'open' then
    return redis.error_reply('STOCKLOST a shard is ' .. status)
  end

  local clock = redis.call('TIME')
  local micros = clock[1] * 1000000 + clock[2]
  local entry, parts, emitted, later = {'', '', '', '', ''}, 1, 0, {} -- the entry's first part is its header

  shard = {
    raw = raw,
    format = format,
    epoch = epoch,
    now = math.floor(micros / 1000),
    -- Following the clock keeps positions unique after a failover or a wipe.
    position = math.max(last + 1, micros),
    journaled = journaled == '1',
    events = tonumber(events),
    trimmed = tonumber(trimmed),
    -- Where the name starts in the key of a share or an order: 's:' takes the place of 'shard'.
    name_at = #KEYS[1] - 2,

    -- Notes one event for each of names[first] to names[last]. Its line is the name, the
    -- words, which start with a space, and the order's record.
    emit = function(names, first, last, words, record)
      if journaled == '0' then
        return
      end
      entry[parts + 1], entry[parts + 2], entry[parts + 3], entry[parts + 4] = names[first], words, record, '\n'
      parts, emitted = parts + 4, emitted + last - first + 1
      if last > first then
        entry[parts + 1], entry[parts + 2] = table.concat(names, '\n', first + 1, last), '\n'
        parts = parts + 2
      end
    end,

    -- Ends the script if the caller's ACL refuses a command. The arguments need only
    -- be enough for a valid command. miniredis has no ACLs.
    check_rights = function(name, ...)
      if redis.acl_check_cmd and not redis.acl_check_cmd(name, ...) then
        error(redis.error_reply('NOPERM the ACL does not let this user run ' .. name))
      end
    end,

    -- Keeps a command, given as a list, for commit. nil is no command.
    later = function(command)
      later[#later + 1] = command
    end,

    -- Writes the journal entry, the shard and the strings (key, value, ...), and then
    -- the rest. Returns its position, and the entry or '' if there is none.
    --
    -- Redis keeps what a script wrote before it failed. Only the first write can be
    -- refused for lack of memory, and the rights to the others are checked before it.
    commit = function(strings)
      for i = 1, #later do
        shard.check_rights(unpack(later[i], 1, math.min(#later[i], 4)))
      end
      local position, text, reached = string.format('%d', shard.position), '', shard.position
      local count = string.format('%d', shard.events + emitted)
      if emitted > 0 then
        shard.check_rights('MSET', KEYS[1], '')
        reached = reached + emitted - 1
        entry[1] = count .. string.format(' %d\n', shard.now)
        text = table.concat(entry)
        redis.call('XADD', KEYS[2], position .. '-0', 'v1', text)
      end
      -- From the first write on, the release that wrote v1 refuses the shard.
      local written_as = shard.format == 'v1' and 'v1+' or shard.format
      local size = #strings
      strings[size + 1] = KEYS[1]
      strings[size + 2] = written_as .. ' ' .. head .. string.format(' %d %s %d', reached, count, shard.trimmed)
      redis.call('MSET', unpack(strings))
      for i = 1, #later do
        redis.call(unpack(later[i]))
      end
      return position, text
    end,
  }
end
