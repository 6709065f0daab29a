-- Begins a new generation if Redis is behind a commit that is known to have been made.
-- KEYS: meta. ARGV: that commit's generation and serial. Returns the new generation, or 0 for none.

local known_generation, known_serial = tonumber(ARGV[1]), tonumber(ARGV[2])
local stamp = redis.call('HMGET', KEYS[1], 'generation', 'serial')
local generation, serial = tonumber(stamp[1]) or 0, tonumber(stamp[2]) or 0
if generation > known_generation or (generation == known_generation and serial >= known_serial) then
  return 0
end

-- The clock gives the number, because a restore undoes a counter.
local new = math.max(tonumber(redis.call('TIME')[1]), known_generation + 1)
redis.call('HSET', KEYS[1], 'generation', new, 'ended:' .. generation, serial)
return new
