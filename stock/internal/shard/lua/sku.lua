-- The second prelude of every script that works on one share of one SKU. It hands
-- over the table sku.
--
-- KEYS     the shard, the journal, the peers, the catalog, the doomed SKUs; the SKU's
--          share, transfers and buyers; the expiring keys; and for some scripts one more
-- ARGV[2]  the SKU
--
-- Each such script ends with sku.answer, which replies
-- {position, journal entry, word, shard, share, perhaps more}. The first two are those
-- of shard.commit, or '' if nothing was written.

local sku = {
  name = ARGV[2],
  keys = {peers = KEYS[3], catalog = KEYS[4], doomed = KEYS[5], share = KEYS[6], transfers = KEYS[7], buyers = KEYS[8], extra = KEYS[10]},
  share = false,   -- or a table of the fields that record.Share describes
  present = false, -- there is a share, and it is not that of a deleted SKU
  overdraft = 0,   -- how far below zero a transfer may take the share
  changed = false, -- a script that changes the share, or wants its writes made, sets this
}
do
  local format, match = string.format, string.match

  local function define(share, definition)
    share.definition = definition
    share.generation, share.version, share.phase, share.rate = match(definition, '^(%d+) (%d+) (%l+) %d+ %d+ %d+ (%d+) %d+ %S')
    sku.share, sku.present = share, share.phase ~= 'gone'
  end

  local raw = redis.call('MGET', KEYS[6])[1]
  if raw then
    local available, held, sold, inflow, exported, claim, permits, since, stocked, repairs, definition =
      match(raw, '^(%-?%d+) (%-?%d+) (%-?%d+) (%d+) (%-?%d+) (%S+) (%S+) (%d+) (%-?%d+) (%d+) (.+)$')
    define({
      available = tonumber(available), held = tonumber(held), sold = tonumber(sold), inflow = tonumber(inflow),
      exported = tonumber(exported), claim = claim, permits = permits, since = tonumber(since),
      stocked = tonumber(stocked), repairs = tonumber(repairs),
    }, definition or '')
    if not sku.share.phase then
      return redis.error_reply('STOCKFORMAT the SKU is in an unknown format')
    end
  end

  -- Starts a share with no units. The catalog lists it as 'o', the owner, or 'c', a copy.
  -- That of a deleted SKU has no role.
  function sku.start(definition, role)
    define({
      available = 0, held = 0, sold = 0, inflow = 0, exported = 0, claim = '-', permits = '-',
      since = role and shard.position or 0, stocked = 0, repairs = 0,
    }, definition)
    sku.changed = true
    shard.later(role and {'ZADD', sku.keys.catalog, '0', role .. sku.name})
  end

  function sku.redefine(definition)
    local share, before = sku.share, sku.share.rate
    define(share, definition)
    sku.changed = true
    if share.rate ~= before then -- the permits in hand were granted under another cap
      share.permits = string.gsub(share.permits, '(%d+):(%d+):%d+', '%1:%2:%2')
    end
  end

  -- Makes units available that were not before. The count of them wraps at 2^52.
  function sku.add_units(units)
    local share = sku.share
    share.available, share.inflow = share.available + units, (share.inflow + math.max(units, 0)) % 4503599627370496
    sku.changed = true
  end

  -- Reports whether a count has paused the SKU, and still has time to finish.
  function sku.being_counted()
    return tonumber(match(sku.share.definition, ' pause=(%d+)') or 0) > shard.now
  end

  -- Reports whether an older caller has claimed the share's units.
  function sku.claimed_against(age)
    local holder, ends = match(sku.share.claim, '^(%d+):(%d+):')
    return holder and tonumber(ends) > shard.now and tonumber(holder) < tonumber(age)
  end

  -- Reports whether '<index>:<epoch>' is a shard's present life. A restore
  -- closes the books with the one before.
  function sku.is_peer(peer)
    local index, epoch = match(peer, '^(%d+):(%d+)$')
    return (redis.call('HGET', sku.keys.peers, index) or '0') == epoch
  end

  local credited = {} -- the totals that this script has raised

  local function credit(generation, epoch, peer, total)
    local share, field = sku.share, 'from ' .. peer
    if generation ~= share.generation or epoch ~= shard.epoch or not sku.is_peer(peer) then
      return
    end
    local units = total - (credited[field] or redis.call('HGET', sku.keys.transfers, field) or 0)
    if units > 0 then
      share.available, share.exported, credited[field] = share.available + units, share.exported - units, total
      sku.changed = true
      shard.later({'HSET', sku.keys.transfers, field, total})
    end
  end

  -- The permits are a list of '<lapse>:<granted>:<used>'. Of those that have lapsed the
  -- latest stays, so that a later one which is not listed has surely never arrived.
  local function permit(lapse, total)
    local kept, used, latest, latest_at = {}, '0', nil, 0
    for block, at, granted, spent in string.gmatch(sku.share.permits, '((%d+):(%d+):(%d+))') do
      if at == lapse then
        total = math.max(total, tonumber(granted)) -- miniredis miscompiles this as one assignment with the next
        used = spent
      elseif tonumber(at) > shard.now then
        kept[#kept + 1] = block
      elseif tonumber(at) > latest_at then
        latest, latest_at = block, tonumber(at)
      end
    end
    kept[#kept + 1] = format('%s:%d:%s', lapse, total, used)
    kept[#kept + 1] = latest
    sku.share.permits, sku.changed = table.concat(kept, ','), true
  end

  -- Applies the notes from ARGV[first] on. Each kind is harmless to repeat:
  --   credit <generation> <own epoch> <peer> <the peer's running total>
  --   claim <age> <units>
  --   permits <when they lapse> <the running total of those that lapse then>
  --   overdraft <the definition's version> <units>
  function sku.apply_notes(first)
    for i = first, #ARGV do
      local kind, one, two, peer, total = match(ARGV[i], '^(%l+) (%d+) (%d+) ?(%S*) ?(%d*)$')
      if kind == 'credit' then
        credit(one, two, peer, total)
      elseif kind == 'claim' and not sku.claimed_against(one) then
        sku.share.claim, sku.changed = format('%s:%d:%s', one, shard.now + 250, two), true
      elseif kind == 'permits' and tonumber(one) > shard.now then
        permit(one, tonumber(two))
      elseif kind == 'overdraft' and one == sku.share.version then
        sku.overdraft = tonumber(two)
      end
    end
  end

  -- Notes an event of the SKU.
  function sku.emit(words)
    shard.emit({sku.name}, 1, 1, ' ' .. words, '')
  end

  -- Has the sweeper delete a key after so many milliseconds. With a TTL, Redis could evict it sooner.
  function sku.expire(key, after)
    shard.later({'ZADD', KEYS[9], format('%d', shard.now + after), string.sub(key, shard.name_at - 2)})
  end

  -- Writes what has changed, and returns the script's reply.
  function sku.answer(word, more)
    local position, entry, s = '', '', sku.share
    if sku.changed then
      raw = format('%d %d %d %d %d ', s.available, s.held, s.sold, s.inflow, s.exported) .. s.claim .. ' ' .. s.permits
        .. format(' %d %d %d ', s.since, s.stocked, s.repairs) .. s.definition
      position, entry = shard.commit({sku.keys.share, raw})
    end
    return {position, entry, word, shard.raw, raw or '', more}
  end

  -- Answers that a call was carried out before, at a position or '' if that is not known. The reply
  -- starts with that call's journal entry, if the journal still has it: see Trace.repeated.
  function sku.repeated(position, more)
    local found = position ~= '' and redis.call('XRANGE', KEYS[2], position .. '-0', position .. '-0')[1]
    local reply = sku.answer('repeat', more)
    reply[1], reply[2] = position, found and found[2][2] or ''
    return reply
  end

  -- Answers a request whose ID the extra key remembers, as '<generation> <argument> <position>'.
  -- The release that wrote v1 left out the position. Returns nil for a new request.
  function sku.known_request(argument)
    local generation, earlier, position = match(redis.call('GET', sku.keys.extra) or '', '^(%d+) (%S+) ?(%d*)$')
    if generation == sku.share.generation then
      return earlier == argument and sku.repeated(position) or sku.answer('conflict')
    end
  end

  function sku.remember_request(argument, milliseconds)
    shard.later({'SET', sku.keys.extra, format('%s %s %d', sku.share.generation, argument, shard.position)})
    sku.expire(sku.keys.extra, milliseconds)
  end
end
