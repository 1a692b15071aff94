-- Runs a batch of calls on orders, one after another, with one read and one
-- write for them all. This file reads the batch; orders_place.lua and
-- orders_end.lua decide each call, and orders_run.lua writes.
--
-- KEYS     the journal, the holds, the ended orders, the peers, the shard;
--          each SKU's share; each call's order; each SKU's buyers; then the
--          keys that shapes and notes name by their index
-- ARGV[2]  the number of SKUs
-- ARGV[3]  the length of a key before the SKU's or the order's name
-- ARGV[4]  Retention in milliseconds
-- ARGV[5]  the greatest backlog
-- ARGV[6]  for each call one byte: the number of its shape
-- ARGV[7]  the number of shapes, which follow. Calls that differ only in their
--          order share one: '<verb> <number> <lines> [<key index> <request ID>]'
-- Then     notes: '<SKU> <index of its ledger> <note>'
-- Replies  for each call, the hold's deadline (0 for a sale) if a new order was
--          accepted, or else a line of text; reply.go lists them
--
-- A rerun finds the orders that it wrote, and replays them.

local journal_key, holds_key, ended_key, peers_key, shard_key = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local sku_count, name_at, call_shapes = tonumber(ARGV[2]), ARGV[3] + 1, ARGV[6]
local call_count = #call_shapes
local before_orders = 5 + sku_count
local forget_at = now + ARGV[4]

local values = redis.call('MGET', unpack(KEYS, 5, before_orders + call_count))
local shard, failure = open_shard(values[1])
if not shard then
  return failure
end

-- A declared SKU is a share, or 'absent', or 'unreadable'.
local skus, shares, any_limit = {}, {}, false
for i = 1, sku_count do
  local raw = values[1 + i]
  local share = raw and skim_share(raw)
  local name = string.sub(KEYS[5 + i], name_at)
  if share and share.rules.phase ~= 'gone' then
    share.key = 5 + i
    skus[name], shares[#shares + 1] = share, share
    any_limit = any_limit or share.rules.limit > 0
  else
    skus[name] = (raw and not share) and 'unreadable' or 'absent'
  end
end

local function buyers_key(share)
  return KEYS[share.key + sku_count + call_count]
end

local function parse_lines(text)
  local lines = {}
  for name, units in string.gmatch(text, '([^:,]+):(%d+)') do
    lines[#lines + 1] = {name = name, units = tonumber(units), share = skus[name]}
  end
  return lines
end

-- A table that is made with all its fields need not grow.
local shapes = {}
for i = 1, tonumber(ARGV[7]) do
  local verb, number, text, request = match(ARGV[7 + i], '^(%l+) (%d+) (%S+)(.*)')
  shapes[i] = {
    verb = verb, number = number, text = text, lines = parse_lines(text), request = request,
    marks = false, record = false, tail = false,
  }
end

for i = 8 + #shapes, #ARGV do
  local name, ledger_index, note = match(ARGV[i], '^(%S+) (%d+) (.+)$')
  if type(skus[name]) == 'table' then
    apply_note(shard, unfold(skus[name]), KEYS[tonumber(ledger_index)], peers_key, note)
  end
end

local strings, string_count = {}, 0 -- for MSET
local written = {} -- by key: what this batch has put there
local ended = {}   -- the orders whose Retention starts now
local deadlines = {} -- for ZADD
local unheld = {}    -- for ZREM

local function put(key, value)
  written[key] = value
  strings[string_count + 1], strings[string_count + 2] = key, value
  string_count = string_count + 2
end

-- A share under a limit has bought, by buyer, and recount, the HSET that saves it.
local function start_counting(share)
  share.bought, share.recount = {}, {'HSET', buyers_key(share)}
end

local function count_purchase(share, buyer, units)
  if not share.bought then
    start_counting(share)
  end
  local total = units + (share.bought[buyer] or redis.call('HGET', buyers_key(share), buyer) or 0)
  if total <= 0 then
    total, share.emptied = 0, true
  end
  local recount = share.recount
  local size = #recount
  share.bought[buyer], recount[size + 1], recount[size + 2] = total, buyer, total == 1 and '1' or format('%d', total)
end
