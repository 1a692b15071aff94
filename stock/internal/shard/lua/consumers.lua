-- The start of every script that serves a consumer of the journal. A consumer's
-- cursor is '<position of its last entry> <events up to there>', or 'removed'.
--
-- KEYS     the shard, the journal, the consumers; the consumer's lease and dead letters
-- ARGV[2]  the consumer

local shard_key, journal_key, consumers_key, lease_key, dead_key = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local consumer = ARGV[2]

local shard, failure = open_shard(redis.call('GET', shard_key))
if not shard then
  return failure
end

-- A full Redis refuses a script's first write only if it could grow memory. The
-- relay must get past that, since it is what frees the journal.
local function write_even_if_full()
  redis.call('HDEL', consumers_key, '')
end

local function register(name)
  write_even_if_full()
  local cursor = format('0 %d', shard.trimmed)
  redis.call('HSET', consumers_key, name, cursor)
  return cursor
end

local function check_rights_to_trim()
  check_rights('HVALS', consumers_key)
  check_rights('XTRIM', journal_key, 'MINID', '0')
  check_rights('MSET', shard_key, '')
end

-- Removes the entries that every consumer has. After a restore it waits half a
-- minute, while the consumers of other instances register again.
local function trim()
  if now_us - shard.epoch < 30000000 then
    return
  end
  local position, events
  for _, cursor in ipairs(redis.call('HVALS', consumers_key)) do
    local at, count = match(cursor, '^(%d+) (%d+)$')
    if at and (not events or tonumber(count) < events) then
      position, events = at, tonumber(count)
    end
  end
  if events and events > shard.trimmed then
    check_rights_to_trim()
    redis.call('XTRIM', journal_key, 'MINID', position .. '-1')
    shard.trimmed = events
    commit(shard, shard_key, journal_key, {})
  end
end
