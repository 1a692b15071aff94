-- The start of every script that works on one share of one SKU.
--
-- KEYS     the shard, the journal, the peers, the catalog, the doomed SKUs; the
--          SKU's share, ledger and buyers; and for some scripts one more
-- ARGV[2]  the SKU
--
-- Each ends with answer(word), which replies {word, shard, share}.

local shard_key, journal_key, peers_key, catalog_key, doomed_key = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local share_key, ledger_key, buyers_key = KEYS[6], KEYS[7], KEYS[8]
local sku = ARGV[2]

local values = redis.call('MGET', shard_key, share_key)
local shard, failure = open_shard(values[1])
if not shard then
  return failure
end
local share = values[2] and unfold(skim_share(values[2]))
if values[2] and not share then
  return unreadable('the SKU')
end
local present = share and share.rules.phase ~= 'gone'

-- Starts a share with no units. The catalog lists it as 'o', the owner, or 'c', a copy.
local function start_share(definition, role)
  share = unfold(skim_share(format('0 0 0 0 0 - - %d 0 0 %s', shard.position, definition)))
  share.changed, present = true, true
  later[#later + 1] = {'ZADD', catalog_key, '0', role .. sku}
end

local function redefine(definition)
  local before = share.rules.rate
  share.definition = definition
  share = unfold(skim_share(format_share(share)))
  share.changed = true
  if share.rules.rate ~= before then -- the permits in hand were granted under another cap
    share.permits = string.gsub(share.permits, '^(%d+):(%d+):%d+$', '%1:%2:%2')
  end
end

local function apply_notes(first)
  for i = first, #ARGV do
    apply_note(shard, share, ledger_key, peers_key, ARGV[i])
  end
end

local function answer(word, more)
  local raw = values[2] or ''
  if share and share.changed then
    raw = format_share(share)
    commit(shard, shard_key, journal_key, {share_key, raw})
  elseif shard.changed then
    commit(shard, shard_key, journal_key, {})
  end
  return {word, values[1], raw, more}
end
