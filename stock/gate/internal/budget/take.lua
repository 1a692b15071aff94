-- Charges a batch of calls to their callers' budgets, by the generic cell rate algorithm.
-- A caller's score is the time at which its budget will be whole again. Each call moves that
-- on by one interval, and is refused if it would then lie more than a burst ahead.
--
-- KEYS[1]  one partition's callers. It has no TTL, so that volatile-* policies spare it.
-- ARGV[1]  the interval, and ARGV[2] that times the burst, in microseconds
-- ARGV[3]  how many callers the partition may hold
-- ARGV[4…] the caller of each call. With none, the script only sweeps.
-- Replies  {callers held if it swept, callers dropped for lack of room, a debt for each call}.
--          A debt is how far ahead the score lies, and is negative if the call was refused.
--
-- A rerun charges the calls again, which admits nobody.

local key, interval, depth = KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2])
local clock = redis.call('TIME')
local now = clock[1] * 1000000 + clock[2]
local reply, sweep = {0, 0}, #ARGV == 3

if not sweep then
  local stored = redis.call('ZMSCORE', key, unpack(ARGV, 4))
  local debts, writes, n = {}, {}, 0
  for i = 1, #ARGV - 3 do
    local caller = ARGV[i + 3]
    local before = debts[caller] or stored[i] and stored[i] - now or 0
    local debt = before
    if debt < 0 then
      debt = 0
    elseif debt > depth then -- the clock went back, or the burst was lowered
      debt = depth
    end
    if debt + interval <= depth then
      debt = debt + interval
      reply[i + 2] = debt
    else
      reply[i + 2] = -debt
    end
    if debt ~= before then
      debts[caller] = debt
      writes[n + 1], writes[n + 2], n = string.format('%d', now + debt), caller, n + 2
    end
  end
  -- This is the first write, so a full Redis refuses it, and keeps what room it has for the stock.
  sweep = n > 0 and redis.call('ZADD', key, unpack(writes)) > 0
end

if sweep then
  redis.call('ZREMRANGEBYSCORE', key, '-inf', string.format('%d', now))
  reply[1] = redis.call('ZCARD', key)
  local excess = reply[1] - ARGV[3]
  -- A newcomer owes one interval, and so goes before any caller who is being refused.
  -- With a burst of one, all are being refused, and the newcomers are those who owe most.
  if excess > 0 and depth > interval then
    reply[2] = redis.call('ZREMRANGEBYRANK', key, 0, excess - 1)
  elseif excess > 0 then
    reply[2] = redis.call('ZREMRANGEBYRANK', key, -excess, -1)
  end
end
return reply
