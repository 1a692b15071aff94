-- Creates a chunk of the generation being built, or merges a Rebuild's bits into
-- it. Bits that were added meanwhile stay.
--
-- KEYS[2]  the chunk, and KEYS[3] a scratch key
-- ARGV[2]  'create' or 'merge'
-- ARGV[3]  the offset of its last byte, or the bits
-- Replies  {'missing'} if the chunk to merge into is gone
--
-- A rerun of 'merge' sets the same bits. The Rebuild fails if 'create' is unanswered.

local exists = redis.call('EXISTS', KEYS[2]) == 1
if ARGV[2] == 'create' then
  if not exists then
    redis.call('SETRANGE', KEYS[2], ARGV[3], '\0')
  end
elseif exists then
  redis.call('SET', KEYS[3], ARGV[3])
  redis.call('BITOP', 'OR', KEYS[2], KEYS[2], KEYS[3])
  redis.call('DEL', KEYS[3])
else
  return {'missing'}
end
return {'done'}
