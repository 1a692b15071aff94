-- Replaces the header: to begin a generation, to put it in use, or to give one up.
--
-- KEYS     the settings; chunks that must exist; then chunks to delete
-- ARGV[2]  the new header
-- ARGV[3]  how many chunks must exist
-- ARGV[4]  the channel, if the instances must drop their copies; or ''
-- ARGV[5]  the message
-- Replies  {'missing'} if a chunk is, and nothing was changed
--
-- A rerun finds the header changed.

local needed = tonumber(ARGV[3])
if needed > 0 and redis.call('EXISTS', unpack(KEYS, 2, 1 + needed)) < needed then
  return {'missing'}
end
redis.call('UNLINK', unpack(KEYS, 2 + needed)) -- first, so that a full Redis allows the rest
redis.call('HSET', KEYS[1], 'header', ARGV[2])
if ARGV[4] ~= '' then
  redis.call('PUBLISH', ARGV[4], ARGV[5])
end
return {'done'}
