-- Sets bits, and tells every instance. It creates no chunk: one that came back
-- with only these bits would pass for whole.
--
-- KEYS     the settings, then chunks
-- ARGV[2]  the channel
-- ARGV[3]  the keys' hashes
-- Then     for each chunk, the offsets of its bits, with spaces between
--
-- A rerun sets the same bits.

for i = 2, #KEYS do
  if redis.call('EXISTS', KEYS[i]) == 1 then
    for offset in string.gmatch(ARGV[2 + i], '%d+') do
      redis.call('SETBIT', KEYS[i], offset, '1')
    end
  end
end
if settings[1] then
  redis.call('PUBLISH', ARGV[2], string.format('%d %s', redis.call('HINCRBY', KEYS[1], 'adds', '1'), ARGV[3]))
else
  redis.call('PUBLISH', ARGV[2], 'gone')
end
return {'done'}
