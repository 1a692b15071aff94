-- Sends one heartbeat through this primary and reads its clock.
--
-- KEYS[1]  picks the primary; it is not touched
-- ARGV[1]  the subscriber's private channel
-- ARGV[2]  the text that the subscriber expects back
-- Reply    Redis time in milliseconds
--
-- A rerun sends an echo that nobody waits for any more.

redis.call('PUBLISH', ARGV[1], ARGV[2])
local time = redis.call('TIME')
return time[1] * 1000 + math.floor(time[2] / 1000)
