-- Sets bits, and tells every instance. It creates no chunk: one that came back
-- with only these bits would pass for whole.
--
-- KEYS     the settings, then chunks
-- ARGV[2]  the channel
-- ARGV[3]  the message, without its number
-- ARGV[4]  how many adds this one stands for
-- Then     for each chunk, the offsets of its bits, with spaces between
-- Replies  {'done', the message's number}, or {'done'} if there is no filter
--
-- A rerun sets the same bits.

-- After one write a full Redis lets the next pass. It should: bits take no new
-- memory, and the other instances would deny the keys for as long as it is full.
redis.call('HDEL', KEYS[1], 'no such field')

for i = 2, #KEYS do
  if redis.call('EXISTS', KEYS[i]) == 1 then
    for offset in string.gmatch(ARGV[3 + i], '%d+') do
      redis.call('SETBIT', KEYS[i], offset, '1')
    end
  end
end
if not settings[1] then
  redis.call('PUBLISH', ARGV[2], 'gone')
  return {'done'}
end
local number = string.format('%d', redis.call('HINCRBY', KEYS[1], 'adds', ARGV[4]))
redis.call('PUBLISH', ARGV[2], number .. ' ' .. ARGV[3])
return {'done', number}
