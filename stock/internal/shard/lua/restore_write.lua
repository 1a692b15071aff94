-- Runs a restore's writes, if the shard is still as that restore left it. A
-- restore that was overtaken can then do no harm.
--
-- KEYS     the shard, then the key of each command
-- ARGV[1]  the shard's expected state, or '' for none
-- Then     for each command: its name, the number of arguments after its key, and those
-- Replies  1, or 0 if the state is another
--
-- A rerun writes the same values. An order that is listed twice as ended is
-- deleted once. The last call changes the state, so it does not run twice.

if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then
  return 0
end
local at = 2
for i = 2, #KEYS do
  local last = at + 1 + ARGV[at + 1]
  redis.call(ARGV[at], KEYS[i], unpack(ARGV, at + 2, last))
  at = last + 1
end
return 1
