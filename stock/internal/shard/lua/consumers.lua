-- The second prelude of every script that serves a consumer of the journal. It hands
-- over the table journal. A consumer's cursor is '<position of its last entry> <events
-- up to there>', or 'removed'.
--
-- KEYS     the shard, the journal, the consumers; the consumer's lease and dead letters
-- ARGV[2]  the consumer

local journal = {consumer = ARGV[2], keys = {entries = KEYS[2], consumers = KEYS[3], lease = KEYS[4], dead = KEYS[5]}}

-- A full Redis refuses a script's first write only if it could grow memory. The
-- relay must get past that, since it is what frees the journal.
function journal.write_even_if_full()
  redis.call('HDEL', journal.keys.consumers, '')
end

function journal.register(name)
  journal.write_even_if_full()
  redis.call('HSET', journal.keys.consumers, name, string.format('0 %d', shard.trimmed))
end

function journal.check_rights_to_trim()
  shard.check_rights('HVALS', journal.keys.consumers)
  shard.check_rights('XTRIM', journal.keys.entries, 'MINID', '0')
  shard.check_rights('MSET', KEYS[1], '')
end

-- Removes the entries that every consumer has. After a restore it waits half a
-- minute, while the consumers of other instances register again.
function journal.trim()
  if shard.now - shard.epoch / 1000 < 30000 then
    return
  end
  local position, events
  for _, cursor in ipairs(redis.call('HVALS', journal.keys.consumers)) do
    local at, count = string.match(cursor, '^(%d+) (%d+)$')
    if at and (not events or tonumber(count) < events) then
      position, events = at, tonumber(count)
    end
  end
  if events and events > shard.trimmed then
    journal.check_rights_to_trim()
    redis.call('XTRIM', journal.keys.entries, 'MINID', position .. '-1')
    shard.trimmed = events
    shard.commit({})
  end
end
