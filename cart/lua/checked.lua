-- Notes that every cart of a partition has been compared with its row.
--
-- KEYS     the doubt, the deadlines from a time when the store had no database
-- ARGV[1]  the doubt as it was before the first cart was read
-- Replies  1

if redis.call('GET', KEYS[1]) == ARGV[1] then
  redis.call('DEL', KEYS[1])
end
redis.call('UNLINK', KEYS[2])
return 1
