-- Takes or renews the turn to scan Redis, so that one instance does it for all.
--
-- KEYS[1]  the turn
-- ARGV[1]  the scan's token
-- ARGV[2]  for how many milliseconds to keep others from scanning
-- Replies  1, or 0 if another scan has the turn

local holder = redis.call('GET', KEYS[1])
if holder and holder ~= ARGV[1] then
  return 0
end
redis.call('DEL', KEYS[1]) -- first, so that a full Redis allows the rest
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
