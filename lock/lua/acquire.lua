-- Takes the lock, or takes or keeps a place in its queue.
--
-- ARGV[3]  for how many milliseconds a place lasts; '0' not to queue
-- ARGV[4]  if given, a token that later ones must exceed
-- Replies  {'granted', token}, or {'kept', token} if the owner had it: both for a whole TTL
--          {'queued', ticket, the milliseconds left of the lease that ends first}
--          {'held', '', the holder if it is known} or {'full'}
--
-- A rerun finds the owner holding or queued. One that comes after the owner gave
-- up finds its tombstone, and does nothing.

local MAX_QUEUE = 10000

local function taken(word)
  local reply = {word, token}
  if ARGV[4] and tonumber(ARGV[4]) >= last_token() then
    keep_token(ARGV[4])
  end
  hand_on() -- there may be room for those behind
  return reply
end

if redis.call('EXISTS', gave_up_key) == 1 then
  return {'held'}
end

if holds(owner) then
  extend()
  return taken('kept')
elseif hand_on() then
  grant(owner, ttl)
  return taken('granted')
end
if ARGV[3] == '0' then
  return {'held', '', holder}
end

local ticket = redis.call('ZSCORE', queue_key, owner)
if not ticket then
  if redis.call('ZCARD', queue_key) >= MAX_QUEUE then
    local lapsed = redis.call('ZRANGEBYSCORE', places_key, '-inf', format('%d', now), 'LIMIT', '0', '1')[1]
    if not lapsed then
      return {'full'}
    end
    leave_queue(lapsed)
  end
  local last = redis.call('ZRANGE', queue_key, '-1', '-1', 'WITHSCORES')[2]
  ticket = format('%d', math.max(tonumber(last or 0) + 1, now_us))
  redis.call('ZADD', queue_key, ticket, owner)
end
redis.call('ZADD', places_key, format('%d', now + ARGV[3]), owner)
local left = deadline and deadline - now or redis.call('PTTL', holder_key)
return {'queued', format('%d', tonumber(ticket)), format('%d', left)}
