-- KEYS: documents. ARGV: the version of each that the caller has, or '' for none.
-- Returns a position and all the fields for each one that differs. A deleted document has no fields.

local changed = {}
for i, key in ipairs(KEYS) do
  if (redis.call('HGET', key, '_version') or '') ~= ARGV[i] then
    changed[#changed + 1] = { i - 1, redis.call('HGETALL', key) }
  end
end
return changed
