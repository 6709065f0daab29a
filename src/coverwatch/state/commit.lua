-- One step's state, offsets and outgoing messages, all or nothing.
-- A script has no rollback, so everything is checked before anything is written. For the same reason,
-- Redis refuses a script for lack of memory only at its first write.
--
-- KEYS: meta, outbox, the receipt, the partitions held, the documents read.
-- ARGV: the commit's id, the owner, the messages, the number of partitions, the generation and serial that
--       the owner last saw; for each further key the offset or version that it must still have; then the
--       writes, each a length and a command.
-- Returns a verdict, the generation, the serial and the outbox entry.

local meta, outbox, receipt = KEYS[1], KEYS[2], KEYS[3]
local id, owner, messages, last_partition = ARGV[1], ARGV[2], ARGV[3], 3 + ARGV[4]
local seen_generation, seen_serial = tonumber(ARGV[5]), tonumber(ARGV[6])

-- The client sends a script again if the reply was lost.
local last = redis.call('HMGET', receipt, 'commit', 'generation', 'serial', 'entry')
if last[1] == id then
  return { 'ok', last[2], last[3], last[4] }
end

for i = 4, last_partition do
  local held = redis.call('HMGET', KEYS[i], 'owner', 'offset')
  if held[1] ~= owner or held[2] ~= ARGV[i + 3] then
    return { 'fenced' }
  end
end

local stamp = redis.call('HMGET', meta, 'generation', 'serial')
local generation, serial = tonumber(stamp[1]) or 0, tonumber(stamp[2]) or 0
if owner ~= '' then
  if generation > seen_generation then
    return { 'conflict', generation, serial }
  elseif generation < seen_generation or serial < seen_serial then
    return { 'fenced' } -- Redis has gone back.
  end
end

for i = last_partition + 1, #KEYS do
  if (redis.call('HGET', KEYS[i], '_version') or '') ~= ARGV[i + 3] then
    return { 'conflict', generation, serial }
  end
end

local at, entry = #KEYS + 4, ''
if at <= #ARGV or messages ~= '' then
  -- This comes first because a full Redis refuses it, which it would not do for a delete.
  redis.call('HSET', receipt, 'commit', id, 'generation', generation)
  if owner ~= '' then -- Others never ask Kafka whether Redis has gone back, so their commits would hide it.
    serial = redis.call('HINCRBY', meta, 'serial', 1)
  end
  while at <= #ARGV do
    local length = tonumber(ARGV[at])
    redis.call(unpack(ARGV, at + 1, at + length))
    at = at + length + 1
  end
  if messages ~= '' then
    entry = redis.call('XADD', outbox, '*', 'generation', generation, 'serial', serial, 'messages', messages)
  end
  redis.call('HSET', receipt, 'serial', serial, 'entry', entry)
  if owner == '' then
    redis.call('EXPIRE', receipt, 600)
  end
end
return { 'ok', generation, serial, entry }
