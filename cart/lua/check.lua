-- Reads a saved cart for a check, or acts on what the check found.
--
-- KEYS     the cart, the partition's unsaved carts
-- ARGV[1]  the owner
-- ARGV[2]  'read'; 'resave' to mark it unsaved; 'drop' to have it restored
-- ARGV[3]  unless reading: the cart as it was read
-- Replies  the cart, or '' if it is gone, unsaved or changed and was left alone
--
-- A rerun finds it unsaved or gone.

local raw = redis.call('GET', KEYS[1])
if not raw or redis.call('ZSCORE', KEYS[2], ARGV[1]) or ARGV[2] ~= 'read' and raw ~= ARGV[3] then
  return ''
end
if ARGV[2] == 'resave' then
  redis.call('ZREM', KEYS[2], ARGV[1]) -- first, so that a full Redis allows the rest
  redis.call('ZADD', KEYS[2], '0', ARGV[1])
  redis.call('PERSIST', KEYS[1])
elseif ARGV[2] == 'drop' then
  redis.call('DEL', KEYS[1])
end
return raw
