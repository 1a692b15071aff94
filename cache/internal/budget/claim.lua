-- Takes one instance's report, and says how many loads it may run.
--
-- KEYS[1]  the running instances, each scored by when it counts as dead
-- KEYS[2]  the claims of those that hold or need permits, each of these numbers:
--            serial   of its last report
--            held     permits that nobody else may have
--            allowed  loads that it was told it may run; fewer than held while it gives some up
--            need     loads that are running or waiting there
--            turn     since when it has waited, in microseconds
--            lapses   when it counts as dead, in milliseconds
-- ARGV[1]  the instance
-- ARGV[2]  the channel on which others are asked to report, by name or with '*'
-- ARGV[3]  the budget
-- ARGV[4]  for how many milliseconds the report holds; '0' to leave
-- ARGV[5]  the report's serial number
-- ARGV[6]  the most loads that it may be running until it has the reply
-- ARGV[7]  its need
-- ARGV[8]  how many permits it would keep while nobody is short of any
-- Replies  {allowed, the number of instances, 1 if another is short, 1 if it was not listed}
--
-- A rerun, or a report that a later one has overtaken, takes no permit away.

local me, channel, budget, lease = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local time = redis.call('TIME')
local now_us = time[1] * 1000000 + time[2]
local now = math.floor(now_us / 1000)
local mine = {
  name = me, serial = tonumber(ARGV[5]), held = tonumber(ARGV[6]), need = tonumber(ARGV[7]), turn = now_us,
}
local wish = tonumber(ARGV[8])

local function parse(name, text)
  local serial, held, allowed, need, turn, lapses = string.match(text, '^(%d+) (%d+) (%d+) (%d+) (%d+) (%d+)$')
  if serial and tonumber(lapses) > now then
    return {
      name = name, serial = tonumber(serial), held = tonumber(held), allowed = tonumber(allowed),
      need = tonumber(need), turn = tonumber(turn),
    }
  end
end

-- Sets each claim's due: its need, or an even part of what the modest ones leave. What does
-- not divide evenly goes to those who have waited longest. Returns that even part.
local function divide(claims)
  table.sort(claims, function(a, b) return a.need < b.need end)
  local left, hungry = budget, {}
  for i, claim in ipairs(claims) do
    if #hungry == 0 and claim.need * (#claims - i + 1) <= left then
      claim.due, left = claim.need, left - claim.need
    else
      hungry[#hungry + 1] = claim
    end
  end
  if #hungry == 0 then
    return budget
  end
  table.sort(hungry, function(a, b) return a.turn < b.turn or a.turn == b.turn and a.name < b.name end)
  for i, claim in ipairs(hungry) do
    claim.due = math.floor(left / #hungry) + (i <= left % #hungry and 1 or 0)
  end
  return math.floor(left / #hungry)
end

local last = parse(me, redis.call('HMGET', KEYS[2], me)[1] or '')
if last and last.serial > mine.serial then
  return redis.error_reply('ERR a later report has arrived')
end

redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', string.format('%d', now)) -- first, so that a full Redis allows the rest
local joined = 0
if lease == 0 then
  redis.call('ZREM', KEYS[1], me)
else
  joined = redis.call('ZADD', KEYS[1], string.format('%d', now + lease), me)
end
if joined == 1 then
  redis.call('PUBLISH', channel, '*')
end
local instances = redis.call('ZCARD', KEYS[1])
if not last and mine.held + mine.need + wish == 0 then
  return {0, instances, 0, joined}
end

local claims, free, others_short = {mine}, budget, false
local stored = redis.call('HGETALL', KEYS[2])
for i = 1, #stored, 2 do
  local claim = parse(stored[i], stored[i + 1])
  if not claim then
    redis.call('HDEL', KEYS[2], stored[i])
  elseif claim.name ~= me then
    claims[#claims + 1] = claim
    free = free - claim.held
    others_short = others_short or claim.allowed < claim.need
  end
end
if last and last.allowed < last.need then
  mine.turn = last.turn
end

local even = divide(claims)
mine.allowed = math.max(math.min(others_short and mine.due or math.max(mine.due, wish), free), 0)
mine.held = math.max(mine.held, mine.allowed)
if mine.allowed > even then
  mine.turn = now_us -- it has had its turn
end
if mine.held + mine.need == 0 then
  redis.call('HDEL', KEYS[2], me)
else
  redis.call('HSET', KEYS[2], me,
    string.format('%d %d %d %d %d %d', mine.serial, mine.held, mine.allowed, mine.need, mine.turn, now + lease))
end

-- Those who must give permits up, or can get more, should not wait for their next report.
local short, asked = others_short or mine.allowed < mine.need, {}
for _, claim in ipairs(claims) do
  local gives = short and claim.allowed > claim.due
  local gets = claim.allowed < math.min(claim.due, claim.held + free - mine.held)
  if claim ~= mine and (gives or gets) then
    asked[#asked + 1] = claim.name
  end
end
if #asked > 0 then
  redis.call('PUBLISH', channel, table.concat(asked, ' '))
end
return {mine.allowed, instances, others_short and 1 or 0, joined}
