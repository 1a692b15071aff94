-- One step of a waiting room. It ends places that have run out, lets visitors leave and
-- join, calls the next in line, and publishes what has changed.
--
-- KEYS: 1 the state, a hash. The others are sorted sets of visitors:
--   2 the line, by order        3 the line again, by the deadline for asking
--   4 the called, by the deadline for turning up      5 the admitted, by the end of their stay
-- The deadlines of 3 and 4 are in room time, which stands still while no step runs.
--
-- ARGV: 1 the channel, 2 to 12 as named below, 13 how many visitors leave; then those,
-- and then the visitors who ask, each once.
--
-- Reply: the news (see news.go), room time, the phase, the milliseconds until the opening,
-- the places that a newer reading of the stock might fill, 1 if work is left over, and then
-- two numbers for each visitor who asked: an Outcome, and Ahead or the end of the stay.
--
-- A rerun is safe: a visitor who has a place keeps it, and one who has left has nothing to free.
local STATE, LINE, DUE, CALLED, INSIDE = unpack(KEYS)
local capacity, freedBefore = tonumber(ARGV[2]), tonumber(ARGV[3])
local soldOut, opens, closes = ARGV[4] == '1', tonumber(ARGV[5]), tonumber(ARGV[6])
local stay, turnUp, patience = tonumber(ARGV[7]), tonumber(ARGV[8]), tonumber(ARGV[9])
local longestPause, maxWaiting, seed = tonumber(ARGV[10]), tonumber(ARGV[11]), ARGV[12]
local firstAsker = 14 + tonumber(ARGV[13])

local WAITING, ADMITTED, FULL, SOLD_OUT, CLOSED, EARLY = 0, 1, 2, 3, 4, 5
local UNRANKED, PLACED = -1, -2 -- in place of a rank
local MOST = 512 -- of each kind of work, so that a step stays short

local function digits(n) return string.format('%.0f', n) end

local function each(command, key, args)
  if #args == 0 then return {} end
  return redis.call(command, key, unpack(args))
end

local function append(list, first, second)
  list[#list + 1] = first
  if second then list[#list + 1] = second end
end

local time = redis.call('TIME')
local micros = time[1] * 1000000 + time[2]
local now = math.floor(micros / 1000)
local state = redis.call('HMGET', STATE, 'version', 'calls', 'gone', 'freed', 'ran', 'clock', 'secret', 'lots')
-- These totals count who was called, who left the line otherwise, and whose stay has ended.
local previous, calls, gone = tonumber(state[1] or 0), tonumber(state[2] or 0), tonumber(state[3] or 0)
local freed = tonumber(state[4] or 0)
local secret, firstLot = state[7] or '', tonumber(state[8] or 0)
-- Nobody can ask while Redis is down, so a gap between steps counts as one second at most.
local clock = tonumber(state[6] or 0) + math.max(0, math.min(now - tonumber(state[5] or now), 1000))

local phase, ended = WAITING, closes > 0 and now >= closes
if now < opens and not ended then
  phase = EARLY
elseif soldOut then
  phase = SOLD_OUT
elseif ended then
  phase = CLOSED
end

local events, more = {}, 0

local function takeOut(key, ids)
  if #ids == 0 then return 0 end
  if key == LINE then each('ZREM', DUE, ids) end
  return each('ZREM', key, ids)
end

local function tellOut(ids)
  for _, id in ipairs(ids) do append(events, id) end
  return ids
end

local function overdue(key, at)
  local ids = redis.call('ZRANGEBYSCORE', key, '-inf', digits(at), 'LIMIT', 0, MOST)
  if #ids == MOST then more = 1 end
  return tellOut(ids)
end

local leavers = tellOut({unpack(ARGV, 14, firstAsker - 1)})
gone = gone + takeOut(LINE, overdue(DUE, clock)) + takeOut(LINE, leavers)
takeOut(CALLED, overdue(CALLED, clock))
takeOut(CALLED, leavers)
freed = freed + takeOut(INSIDE, overdue(INSIDE, now)) + takeOut(INSIDE, leavers)

-- The stock was read before this step. A visitor who has left since may have taken a unit
-- that the reading still shows, so that place stays empty until a newer reading.
local vacant, doubt = 0, 0
if phase == WAITING then
  local empty = math.max(0, capacity - redis.call('ZCARD', CALLED) - redis.call('ZCARD', INSIDE))
  doubt = freed < freedBefore and empty or math.min(empty, freed - freedBefore)
  vacant = empty - doubt
end

local askers = {unpack(ARGV, firstAsker)}
local orders, callEnds, stayEnds = each('ZMSCORE', LINE, askers), each('ZMSCORE', CALLED, askers), each('ZMSCORE', INSIDE, askers)
local waiting = redis.call('ZCARD', LINE)
local outcomes, values, joinedAt, joins, dismissed, lastOrder = {}, {}, {}, {}, {}, nil
if phase ~= EARLY and #askers > 0 then secret = '' end

-- Before the opening a visitor's order is a lot, which follows from the name and a secret.
-- So coming again draws the same lot, and nobody can tell which name would draw a good one.
local function nextOrder(id)
  lastOrder = lastOrder or tonumber(redis.call('ZRANGE', LINE, -1, -1, 'WITHSCORES')[2] or 0)
  if phase ~= EARLY then
    lastOrder = lastOrder + 1
    return lastOrder
  end
  if secret == '' then secret, firstLot = seed, lastOrder + 1 end
  return firstLot + tonumber(string.sub(redis.sha1hex(secret .. id), 1, 10), 16)
end

for i, id in ipairs(askers) do
  if stayEnds[i] and tonumber(stayEnds[i]) > now then
    outcomes[i], values[i] = ADMITTED, tonumber(stayEnds[i])
  elseif phase == SOLD_OUT or phase == CLOSED then
    outcomes[i] = phase
    if orders[i] or callEnds[i] then append(dismissed, id) end
  elseif not orders[i] and not callEnds[i] then
    if waiting >= maxWaiting + math.min(vacant, MOST) then
      outcomes[i] = FULL
    else
      orders[i], joinedAt[i] = nextOrder(id), waiting
      waiting = waiting + 1
      append(joins, digits(orders[i]), id)
    end
  end
end
each('ZADD', LINE, joins)
local left = takeOut(LINE, tellOut(dismissed))
gone, waiting = gone + left, waiting - left
takeOut(CALLED, dismissed)

-- A visitor who is called has a place inside, but the stay begins only when they next ask.
-- The call of one who has stopped asking ends no later than their place in line would have.
local called, justCalled = {}, {}
if vacant > 0 and waiting > 0 then
  called = redis.call('ZRANGE', LINE, 0, math.min(vacant, MOST) - 1)
  if #called == MOST then more = 1 end
  local dues, deadlines = each('ZMSCORE', DUE, called), {}
  for i, id in ipairs(called) do
    justCalled[id] = true
    append(events, id .. PLACED .. ':0')
    append(deadlines, digits(math.min(tonumber(dues[i] or clock + turnUp), clock + turnUp)), id)
  end
  each('ZADD', CALLED, deadlines)
  takeOut(LINE, called)
  calls, waiting = calls + #called, waiting - #called
end

local turnedUp, stays, renewals = {}, {}, {}
for i, id in ipairs(askers) do
  if not outcomes[i] and (callEnds[i] or justCalled[id]) then
    outcomes[i], values[i] = ADMITTED, now + stay
    append(turnedUp, id)
    append(stays, digits(now + stay), id)
  elseif not outcomes[i] then
    local rank -- that of a lot is not told before the opening
    if phase == EARLY and secret ~= '' and tonumber(orders[i]) >= firstLot then
      rank, values[i] = UNRANKED, waiting - 1
    else
      rank = joinedAt[i] and joinedAt[i] - #called or redis.call('ZRANK', LINE, id)
      values[i] = rank
    end
    -- The place lasts for ten of the pauses that Timing.pause gives, so that most asks need no renewal.
    local due = clock + patience + 10 * math.max(1000, math.min(2 * values[i], longestPause))
    outcomes[i] = WAITING
    append(renewals, digits(due), id)
    append(events, id .. digits(rank) .. ':' .. digits(due))
  end
end
takeOut(CALLED, turnedUp)
each('ZADD', INSIDE, stays)
each('ZADD', DUE, renewals)

-- A version is never used twice, even if Redis has forgotten the last ones.
local version = previous
if #events > 0 then version = math.max(previous + 1, micros) end
redis.call('HSET', STATE, 'version', digits(version), 'calls', digits(calls), 'gone', digits(gone), 'freed', digits(freed),
  'ran', digits(now), 'clock', digits(clock), 'secret', secret, 'lots', digits(firstLot),
  'most', digits(maxWaiting)) -- only cache/audit reads this one
local placed = redis.call('ZCARD', CALLED) + redis.call('ZCARD', INSIDE)
local news = string.format('%.0f %.0f %.0f %.0f %.0f %.0f %.0f|', previous, version, calls, gone, freed, waiting, placed)
  .. table.concat(events, ' ')
if version ~= previous then redis.call('PUBLISH', ARGV[1], news) end

local reply = {news, clock, phase, math.max(0, opens - now), doubt, more}
for i = 1, #askers do append(reply, outcomes[i], values[i] or 0) end
return reply
