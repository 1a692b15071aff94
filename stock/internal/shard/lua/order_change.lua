-- Changes orders that the caller has read, each only if it is still as it was then.
-- The caller decides what becomes of an order. This script only keeps the levels, the
-- buyers' counts, the deadlines and the journal in step with it.
--
-- KEYS     the shard, the journal, the holds, the ended orders, the expiring keys; each
--          SKU's share; each order, swap by swap; each SKU's buyers; requests. An order in two
--          swaps is compared both times with what was stored before the script
-- ARGV[2]  Retention in milliseconds
-- ARGV[3]  the number of SKUs
-- ARGV[4]  the number of orders
-- ARGV[5]  a JSON list of swaps: the type swap in swap.go describes the fields
-- Replies  {position, journal entry, a letter for each order}, the first two as in place.lua.
--          A letter is 'd' for done, 's' if the reading is stale, or 'u' if a SKU is unreadable.
--
-- A rerun finds the readings stale.

local format, match, sub = string.format, string.match, string.sub
local sku_count, order_count = tonumber(ARGV[3]), tonumber(ARGV[4])
local stored = redis.call('MGET', unpack(KEYS, 6, 5 + sku_count + order_count))
local forget_at = format('%d', shard.now + ARGV[2])
local changed_at = shard.journaled and format(' at=%d', shard.position) or '' -- for recall.lua

local shares = {} -- nil for one that is unreadable
for i = 1, sku_count do
  local available, held, sold, inflow, rest, since, phase =
    match(stored[i] or '', '^(%-?%d+) (%-?%d+) (%-?%d+) (%d+)( %S+ %S+ %S+ (%d+) %S+ %d+ %d+ %d+ (%l+) .+)$')
  if not stored[i] or phase == 'gone' then
    shares[i] = {}
  elseif phase then
    shares[i] = {
      available = available, held = held, sold = sold, inflow = inflow, rest = rest,
      since = tonumber(since), changed = false, bought = false,
    }
  end
end

-- Adds units to the counts of the orders' buyers.
local function count_purchases(sku, names, units)
  local share, buyers = shares[sku], {}
  for i = 1, #names do
    buyers[i] = match(names[i], '^[^:]*')
  end
  local before = redis.call('HMGET', KEYS[5 + sku_count + order_count + sku], unpack(buyers))
  share.bought = share.bought or {}
  for i, buyer in ipairs(buyers) do
    share.bought[buyer] = math.max((share.bought[buyer] or before[i] or 0) + units, 0)
  end
end

-- Moves the units of the named orders, and returns the marks for their event.
local function move_units(swap, names)
  local marks = ''
  for _, move in ipairs(swap.moves or {}) do
    local share = shares[move.sku]
    -- A SKU that was deleted, and perhaps created again, owes these orders nothing.
    if share.since and swap.position > share.since then
      local freed = #names * (move.available or 0)
      share.available, share.inflow = share.available + freed, (share.inflow + math.max(freed, 0)) % 4503599627370496
      share.held, share.sold = share.held + #names * (move.held or 0), share.sold + #names * (move.sold or 0)
      share.changed, marks = true, marks .. move.mark
      if move.counted then
        count_purchases(move.sku, names, move.counted)
      end
    else
      marks = marks .. '-'
    end
  end
  return marks == '' and '-' or marks
end

local verdicts, strings, changed = {}, {}, false
local listed, unlisted, ended = {'ZADD', KEYS[3]}, {'ZREM', KEYS[3]}, {forget_at}

local from = 1
for _, swap in ipairs(cjson.decode(ARGV[5])) do
  local refusal = swap.by and swap.by <= shard.now and 's'
  if swap.basis and swap.basis.expires <= shard.now and swap.basis.position ~= tonumber(match(shard.raw, '(%d+) %d+ %d+$')) then
    refusal = 's'
  end
  for _, move in ipairs(swap.moves or {}) do
    refusal = refusal or not shares[move.sku] and 'u'
  end

  local names, size, after = {}, #strings, swap.word and swap.after .. changed_at
  for i = from, from + swap.orders - 1 do
    verdicts[i] = refusal or (stored[sku_count + i] or '') == swap.before and 'd' or 's'
    if verdicts[i] == 'd' then
      local key = KEYS[5 + sku_count + i]
      names[#names + 1] = sub(key, shard.name_at)
      if swap.word then
        strings[size + 1], strings[size + 2], size = key, after, size + 2
      end
    end
  end
  from = from + swap.orders

  if #names > 0 then
    changed = true
    if swap.word then
      -- The event of a sold order names the change before it, so that recall.lua finds them all.
      local earlier = match(swap.before, '^[DS] .*( at=%d+)$') or ''
      shard.emit(names, 1, #names, ' ' .. swap.word .. ' ' .. move_units(swap, names) .. ' ' .. swap.event .. ' ', swap.after .. earlier)
    end
    for i = 1, #names do
      if swap.list then
        listed[#listed + 1] = swap.list
        listed[#listed + 1] = names[i]
      elseif swap.unlist then
        unlisted[#unlisted + 1] = names[i]
      end
    end
    if swap.ends then
      ended[#ended + 1] = table.concat(names, ' ')
    end
    if swap.request then
      local key = KEYS[5 + 2 * sku_count + order_count + swap.request_key]
      strings[size + 1], strings[size + 2] = key, swap.request
      shard.later({'ZADD', KEYS[5], forget_at, sub(key, shard.name_at - 2)})
    end
  end
end
if not changed then
  return {'', '', table.concat(verdicts)}
end

for i = 1, sku_count do
  local share = shares[i]
  if share and share.changed then
    strings[#strings + 1] = KEYS[5 + i]
    strings[#strings + 1] = format('%d %d %d %d', share.available, share.held, share.sold, share.inflow) .. share.rest
  end
  if share and share.bought then
    local key = KEYS[5 + sku_count + order_count + i]
    local counted, emptied = {'HSET', key}, {'HDEL', key}
    for buyer, units in pairs(share.bought) do
      if units == 0 then
        emptied[#emptied + 1] = buyer
      else
        counted[#counted + 1] = buyer
        counted[#counted + 1] = format('%d', units)
      end
    end
    shard.later(#counted > 2 and counted or nil)
    shard.later(#emptied > 2 and emptied or nil)
  end
end
shard.later(#listed > 2 and listed or nil)
shard.later(#unlisted > 2 and unlisted or nil)
shard.later(#ended > 1 and {'RPUSH', KEYS[4], table.concat(ended, ' ')} or nil)
local position, entry = shard.commit(strings)
return {position, entry, table.concat(verdicts)}
