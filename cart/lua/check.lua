-- Reads a cart for a check, or acts on what the check found.
--
-- KEYS     the cart, the partition's unsaved carts
-- ARGV[1]  the owner
-- ARGV[2]  'read'; 'resave' to mark it unsaved; 'drop' to have it restored
-- ARGV[3]  unless reading: the cart as it was read
-- Replies  {'saved' or 'unsaved', the cart}, or '' if it is gone or was left alone
--
-- A rerun finds it unsaved or gone.

local raw = redis.call('GET', KEYS[1])
local unsaved = redis.call('ZSCORE', KEYS[2], ARGV[1])
if not raw or ARGV[2] ~= 'read' and raw ~= ARGV[3] or ARGV[2] == 'resave' and unsaved then
  return ''
end
if ARGV[2] == 'resave' then
  redis.call('ZREM', KEYS[2], ARGV[1]) -- first, so that a full Redis allows the rest
  redis.call('ZADD', KEYS[2], '0', ARGV[1])
  redis.call('PERSIST', KEYS[1])
elseif ARGV[2] == 'drop' then
  redis.call('DEL', KEYS[1])
end
return {unsaved and 'unsaved' or 'saved', raw}
