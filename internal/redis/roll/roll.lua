-- Checks one instance in. The roll is a hash with these fields:
--
--   run, promotion  the identity of the server that the data was last trusted on
--   steady          when an instance last checked in with no call open
--   swept           when forgotten instances were last removed
--   call, cause     while a roll call is open: when it began, and why
--   c:<instance>    how many batches of writes the instance has made
--   s:<instance>    '<when it last checked in> <its patience> <the call that it answered>'
--   dissolved       set once the data has been removed, until a new instance enrols
--   x:<instance>    set if the instance was on the roll then
--
-- KEYS[1]  the roll
-- ARGV[1]  the instance
-- ARGV[2]  the server's run, and ARGV[3] its promotion; '' if they are not known
-- ARGV[4]  the cause to give if those have changed: 'failover' or 'restart'
-- ARGV[5]  what a missing roll means: 'unknown', 'first', 'wipe', or 'unsure' if others are running
-- ARGV[6]  the count that Redis has confirmed to the instance
-- ARGV[7]  the count to raise the stored one to
-- ARGV[8]  for how many milliseconds others must wait if the instance does not answer
-- ARGV[9]  the call whose doubts the instance has dealt with, or ''
-- ARGV[10] the channel on which a new call is announced
-- ARGV[11] how far the instance has come with its loss: '', 'reported' or 'mended'
-- Replies  {'empty'}                       the caller must find out what that means
--          {'lost', stored count, cause}   it must mend, and check in again
--          {'dismissed'}                   it must leave
--          {'waiting', cause}
--          {'doubt', call, cause, missing} it must deal with that, and check in again
--          {'trusted'}
--
-- A rerun finds the call open, and the count raised. Times are in milliseconds.

-- Instances that the roll does not list, because they began after this copy of the
-- data was made, get this long to find their loss.
local LEAST_WAIT = 1000
-- An instance counts as running if it checked in this shortly before the last one did.
local RUNNING_WITHIN = 5000
local SWEEP_EVERY, FORGET_AFTER = 3600000, 86400000
local GRAVITY = {unsure = 0, loss = 1, failover = 2, restart = 3, wipe = 4}

local key, format = KEYS[1], string.format
local count_field, seen_field = 'c:' .. ARGV[1], 's:' .. ARGV[1]
local needed, wanted = tonumber(ARGV[6]), tonumber(ARGV[7])

local stored = redis.call('HMGET', key, 'run', 'promotion', 'steady', 'swept', 'call', 'cause', count_field, 'dissolved', 'x:' .. ARGV[1], seen_field)
local run, promotion, call, cause = stored[1], stored[2], stored[5], stored[6]
if stored[9] or stored[8] and needed > 0 then
  return {'dismissed'}
elseif not run and ARGV[5] == 'unknown' then
  return {'empty'}
end
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local now_text = format('%d', now)
local steady, count = tonumber(stored[3] or now), tonumber(stored[7] or 0)

-- A full Redis refuses a script's first write only if that could grow memory.
redis.call('HDEL', key, '')

if stored[8] then -- the Name is in use again, so the roll is written anew without its TTL
  local fields = redis.call('HGETALL', key)
  redis.call('DEL', key)
  for i = 1, #fields, 2 do
    redis.call('HSET', key, fields[i], fields[i + 1])
  end
  redis.call('HDEL', key, 'dissolved')
end

local function open(why)
  if not cause or GRAVITY[why] > (GRAVITY[cause] or 0) then
    cause = why
  end
  call = now_text
  redis.call('HSET', key, 'call', call, 'cause', cause)
  redis.pcall('PUBLISH', ARGV[10], call)
end

local replaced = run and run ~= '' and ARGV[2] ~= '' and (run ~= ARGV[2] or ARGV[3] ~= '' and promotion ~= ARGV[3])
if not run or replaced or run == '' and ARGV[2] ~= '' then
  redis.call('HSET', key, 'run', ARGV[2], 'promotion', ARGV[3])
end
if replaced then
  open(ARGV[4])
elseif not run and ARGV[5] ~= 'first' then
  open(ARGV[5])
end

-- Reporting a loss lists the instance. If it is not listed, Redis has since forgotten
-- the report, and with it whatever was handed back.
local loss = stored[10] and ARGV[11]
if count < needed and loss ~= 'mended' then
  -- An instance that cannot mend holds the others up only once. After that it counts as missing.
  if loss == 'reported' and not replaced then
    return {'lost', format('%d', count), cause or (count == 0 and 'wipe' or 'loss')}
  end
  if not call then
    open('loss')
  elseif cause == 'unsure' then -- this instance was on the roll that is gone
    open('wipe')
  end
  -- Listed as running and as not having answered, it is waited for while it mends.
  redis.call('HSET', key, seen_field, format('%s %s 0', now_text, ARGV[8]))
  return {'lost', format('%d', count), cause}
end
if count < wanted then
  redis.call('HSET', key, count_field, ARGV[7])
end
local seen = format('%s %s %s', now_text, ARGV[8], call or '0')

-- Calls visit for each other instance, with its name, last check, patience and answer.
local function each_other(visit)
  local fields = redis.call('HGETALL', key)
  for i = 1, #fields, 2 do
    if string.sub(fields[i], 1, 2) == 's:' and fields[i] ~= seen_field then
      local at, patience, answered = string.match(fields[i + 1], '^(%d+) (%d+) (%d+)$')
      visit(string.sub(fields[i], 3), tonumber(at or 0), tonumber(patience or 0), answered)
    end
  end
end

if call then
  redis.call('HSET', key, seen_field, seen)
  local waited = now - call
  local waiting, missing = waited < LEAST_WAIT and waited >= 0, {}
  each_other(function(instance, at, patience, answered)
    if answered ~= call and at >= steady - math.max(RUNNING_WITHIN, patience) then
      waiting = waiting or waited < patience and waited >= 0
      missing[#missing + 1] = instance
    end
  end)
  if waiting then
    return {'waiting', cause}
  elseif (#missing > 0 or cause == 'restart' or cause == 'wipe') and ARGV[9] ~= call then
    return {'doubt', call, cause, format('%d', #missing)}
  end
  for _, instance in ipairs(missing) do -- it is not waited for a second time
    redis.call('HSET', key, 's:' .. instance, format('%d 0 0', now - SWEEP_EVERY))
  end
  redis.call('HDEL', key, 'call', 'cause')
  redis.pcall('PUBLISH', ARGV[10], call)
end

if now - (stored[4] or 0) > SWEEP_EVERY then
  redis.call('HSET', key, 'swept', now_text)
  each_other(function(instance, at)
    if now - at > FORGET_AFTER then
      redis.call('HDEL', key, 's:' .. instance, 'c:' .. instance, 'x:' .. instance)
    end
  end)
end
redis.call('HSET', key, seen_field, seen, 'steady', now_text)
return {'trusted'}
