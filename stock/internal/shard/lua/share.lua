-- A shard's share of one SKU, and the transfers that move units between shares.

local rules_by_text = {}

local function parse_rules(text)
  local phase, limit, opens, closes, rate = match(text, '^(%l+) (%d+) (%d+) (%d+) (%d+)$')
  local rules = {phase = phase, limit = tonumber(limit), opens = opens, closes = closes, rate = rate}
  rules_by_text[text] = rules
  return rules
end

-- Returns what a new order needs of a share, or nil if it cannot be read. Numbers
-- may stay text, which Lua converts where they are used in a sum.
local function skim_share(raw)
  local available, held, sold, rest, claim, rules = match(raw,
    '^(%-?%d+) (%-?%d+) (%-?%d+) (%d+ %-?%d+ (%S+) %S+ %d+ %-?%d+ %d+ %d+ %d+ (%l+ %d+ %d+ %d+ %d+) .+)$')
  return rest and {
    available = tonumber(available), held = held, sold = sold, rest = rest, claim = claim,
    rules = rules_by_text[rules] or parse_rules(rules), changed = false, key = false,
  }
end

-- Reads the rest of a skimmed share, and returns it.
local function unfold(share)
  if share and share.rest then
    share.inflow, share.exported, share.permits, share.since, share.stocked, share.repairs, share.definition =
      match(share.rest, '^(%S+) (%S+) %S+ (%S+) (%S+) (%S+) (%S+) (.+)$')
    share.generation, share.version = match(share.definition, '^(%d+) (%d+) ')
    share.rest = false
  end
  return share
end

local function digits(number)
  return type(number) == 'string' and number or format('%d', number)
end

local function format_share(share)
  return digits(share.available) .. ' ' .. digits(share.held) .. ' ' .. digits(share.sold) .. ' ' .. (share.rest or table.concat({
    digits(share.inflow), digits(share.exported), share.claim, share.permits,
    digits(share.since), digits(share.stocked), digits(share.repairs), share.definition,
  }, ' '))
end

-- Makes units available that were not before. The count of them wraps at 2^52.
local function add_units(share, units)
  share.available = share.available + units
  if units > 0 then
    share.inflow = (share.inflow + units) % 4503599627370496
  end
  share.changed = true
end

-- Ends a claim that an order of this size has met.
local function satisfy_claim(share, units)
  if units >= tonumber(match(share.claim, '%d+$') or 0) then
    unfold(share).claim = '-'
  end
end

-- Reports whether an older caller has claimed the share's units.
local function claimed_against(share, age)
  local holder, ends = match(share.claim, '^(%d+):(%d+):')
  return holder and tonumber(ends) > now and tonumber(holder) < tonumber(age)
end

-- Reports whether '<index>:<epoch>' is a shard's present life. A restore
-- closes the books with the one before.
local function is_peer(peers_key, peer)
  local index, epoch = match(peer, '^(%d+):(%d+)$')
  return (redis.call('HGET', peers_key, index) or '0') == epoch
end

-- Applies what the caller brought along. Each kind is harmless to repeat:
--   credit <generation> <own epoch> <peer> <the peer's running total>
--   claim <age> <units>
--   permits <second> <the running total for that second>
local function apply_note(shard, share, ledger_key, peers_key, note)
  local kind, first, second, peer, total = match(note, '^(%l+) (%d+) (%d+) ?(%S*) ?(%d*)$')
  if kind == 'credit' then
    if first ~= share.generation or second ~= shard.epoch or not is_peer(peers_key, peer) then
      return
    end
    local field = 'from ' .. peer
    local units = total - (share[field] or redis.call('HGET', ledger_key, field) or 0)
    if units <= 0 then
      return
    end
    share[field] = total
    share.available, share.exported = share.available + units, share.exported - units
    later[#later + 1] = {'HSET', ledger_key, field, total}
  elseif kind == 'claim' then
    if claimed_against(share, first) then
      return
    end
    share.claim = format('%s:%d:%s', first, now + 250, second)
  elseif kind == 'permits' then
    local had_second, granted, used = match(share.permits, '^(%d+):(%d+):(%d+)$')
    if tonumber(first) ~= math.floor(now / 1000) then
      return
    elseif had_second ~= first then
      granted, used = 0, 0
    end
    share.permits = format('%s:%d:%s', first, math.max(tonumber(granted), tonumber(second)), used)
  end
  share.changed, shard.changed = true, true
end
