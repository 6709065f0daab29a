-- Begins a new generation.
-- KEYS: meta. ARGV: the generation and serial of a commit that is known to have been made; 1 to do nothing
-- if Redis has that commit. Returns the new generation, or 0 for none.

local known_generation, known_serial = tonumber(ARGV[1]), tonumber(ARGV[2])
local stamp = redis.call('HMGET', KEYS[1], 'generation', 'serial')
local generation, serial = tonumber(stamp[1]) or 0, tonumber(stamp[2]) or 0
local has_it = generation > known_generation or (generation == known_generation and serial >= known_serial)
if has_it and ARGV[3] == '1' then
  return 0
end

-- The clock gives the number, because a restore undoes a counter.
local new = math.max(tonumber(redis.call('TIME')[1]), generation + 1, known_generation + 1)
redis.call('HSET', KEYS[1], 'generation', new, 'ended:' .. generation, serial)
return new
