-- Takes the lock, or takes or keeps a place in its queue.
--
-- ARGV[3]  for how many milliseconds a place lasts; '0' not to queue
-- ARGV[4]  the longest queue
-- ARGV[5]  a token that later ones must exceed, or '0'
-- Replies  {'granted', token}, or {'kept', token} if the owner had it: both for a whole TTL
--          {'queued', ticket, the milliseconds left of the holder's lease}
--          {'held', '', the holder if it is known} or {'full'}
--
-- A rerun finds the owner holding or queued. One that comes after the owner gave
-- up finds its tombstone, and does nothing.

local function taken(word, token)
  if ARGV[5] ~= '0' and tonumber(ARGV[5]) >= tonumber(redis.call('GET', token_key) or 0) then
    redis.call('SET', token_key, ARGV[5], 'PX', format('%d', 3 * ttl))
  end
  return {word, token}
end

if redis.call('EXISTS', gave_up_key) == 1 then
  return {'held'}
end

local holder = redis.call('GET', holder_key)
if not holder and not hand_on() then
  return taken('granted', grant(owner, ttl, now_us()))
elseif holder and string.sub(holder, 1, #owner + 1) == owner .. ' ' then
  redis.call('PEXPIRE', holder_key, ttl)
  return taken('kept', string.sub(holder, #owner + 2))
elseif ARGV[3] == '0' then
  return {'held', '', holder or ''}
end

local time_us = now_us()
local now = math.floor(time_us / 1000)
local ticket = redis.call('ZSCORE', queue_key, owner)
if not ticket then
  if redis.call('ZCARD', queue_key) >= tonumber(ARGV[4]) then
    local lapsed = redis.call('ZRANGEBYSCORE', places_key, '-inf', format('%d', now), 'LIMIT', '0', '1')[1]
    if not lapsed then
      return {'full'}
    end
    leave_queue(lapsed)
  end
  local last = redis.call('ZRANGE', queue_key, '-1', '-1', 'WITHSCORES')[2]
  ticket = format('%d', math.max(tonumber(last or 0) + 1, time_us))
  redis.call('ZADD', queue_key, ticket, owner)
end
redis.call('ZADD', places_key, format('%d', now + ARGV[3]), owner)
redis.call('PEXPIRE', queue_key, '2500') -- longer than any place
redis.call('PEXPIRE', places_key, '2500')
return {'queued', format('%d', tonumber(ticket)), format('%d', redis.call('PTTL', holder_key))}
