-- Grants a shard permits for one second, out of the SKU's cap.
--
-- KEYS[9]  that second's grants
-- ARGV[3]  the index of the shard that asks
-- ARGV[4]  the running total that it has had
-- ARGV[5]  how many more it wants
-- Answers  'done', or 'spent' if the cap is reached; both with the shard's
--          running total as a fourth element
--
-- A rerun asks for the same total, and grants no more.

local granted = redis.call('HMGET', KEYS[9], 'all', ARGV[3])
local all, own = tonumber(granted[1] or 0), tonumber(granted[2] or 0)
local left = math.max((present and share.rules.rate or 0) - all, 0)
local more = math.min(ARGV[4] + ARGV[5] - own, left)
if more > 0 then
  check_rights('PEXPIRE', KEYS[9], '5000')
  own, left = own + more, left - more
  redis.call('HSET', KEYS[9], 'all', format('%d', all + more), ARGV[3], format('%d', own))
  redis.call('PEXPIRE', KEYS[9], '5000')
end
return answer(left == 0 and 'spent' or 'done', format('%d', own))
