-- Puts a store's meta key back, so that nobody takes the store for a new one.
--
-- KEYS[1]  the meta key
-- ARGV[1]  what it held while the store was being created
-- ARGV[2]  what it has held since
-- Replies  1
--
-- A rerun finds it in place.

local meta = redis.call('GET', KEYS[1])
if not meta or meta == ARGV[1] then
  -- A full Redis refuses a script's first write only if that could grow memory.
  redis.call('DEL', KEYS[1])
  redis.call('SET', KEYS[1], ARGV[2])
end
return 1
