"""The steps that run inside Redis. Each touches one Cluster slot.

They are sent whole, with EVAL, because a restart or a failover empties the script cache. Redis refuses
one that starts with `#!lua` as a whole while it is full or a replica, so that none stops half-way. Those
that free memory are let through a full one.

Beside each user's frames, a shard's `users` hash has the fields `older:<user>` and `erased:<user>`, and
the shard's counters. A list holds batches: a count in 4 bytes, a tag in 8, and that many entries.
"""

from collections.abc import Sequence

from reelrank.store import redis_memory, shown
from reelrank.store.redis_link import Argument, Command


def call(script: str, keys: Sequence[str], *arguments: Argument) -> Command:
    return ("EVAL", script, len(keys), *keys, *arguments)


# For each user in ARGV[2..], three KEYS give the mark ARGV[1] and their field from two hashes, and what they
# were shown. One command costs the client far less than three per user.
READ_USERS = """
local found = {}
for i = 1, #ARGV - 1 do
  found[5 * i - 4], found[5 * i - 3] = unpack(redis.call('HMGET', KEYS[3 * i - 2], ARGV[1], ARGV[i + 1]))
  found[5 * i - 2], found[5 * i - 1] = unpack(redis.call('HMGET', KEYS[3 * i - 1], ARGV[1], ARGV[i + 1]))
  found[5 * i] = redis.call('GET', KEYS[3 * i])
end
return found
"""

WRITABLE = "#!lua\nreturn 1"
_EVEN_IF_FULL = "#!lua flags=allow-oom"

# From `first` to `last`, ARGV has pairs of a user, who comes once, and frames.
# Those worth compacting are added to `grown`.
_ADD_FRAMES = """
local function add_frames(users, first, last, grown)
  local owners, fields = {}, {}
  for i = first, last, 2 do owners[#owners + 1] = ARGV[i] end
  if #owners == 0 then return grown end
  for i, stored in ipairs(redis.call('HMGET', users, unpack(owners))) do
    local added = ARGV[first + 2 * i - 1]
    local value, count, at = stored and stored .. added or added, 0, 1
    fields[2 * i - 1], fields[2 * i] = owners[i], value
    while at <= #value and count <= 8 do
      at, count = at + 4 + struct.unpack('>I4', value, at), count + 1
    end
    -- Every read has to merge the frames after the first.
    local unmerged = #value - 4 - struct.unpack('>I4', value)
    if count > 8 or unmerged > 2048 or #added > 32768 then grown[#grown + 1] = {owners[i], value} end
  end
  redis.call('HSET', users, unpack(fields))
  return grown
end
"""

_BATCHES = """
local function count_of(batch) return (struct.unpack('>I4', batch)) end
local function push(list, users, counter, tag, count, entries)
  if redis.call('RPUSH', list, struct.pack('>I4', count) .. tag .. entries) == 1 then
    redis.call('HDEL', users, counter)
  end
  return redis.call('HINCRBY', users, counter, count)
end
local function push_feed(feed, users, room, tag, count, entries)
  redis.call('HINCRBY', users, 'feed-batches', 1)
  local size = push(feed, users, 'feed-size', tag, count, entries)
  while size > tonumber(room) do
    size = redis.call('HINCRBY', users, 'feed-size', 0 - count_of(redis.call('LPOP', feed)))
  end
end
"""

# `shown.added`, for the last `count` of KEYS and of ARGV.
_ADD_SHOWN = f"""
local function add_shown(count)
  for back = 0, count - 1 do
    local key = KEYS[#KEYS - back]
    local record = redis.call('GET', key) or ''
    local grown = record .. ARGV[#ARGV - back]
    if math.floor(#grown / {shown.SPARE_BYTES}) > math.floor(#record / {shown.SPARE_BYTES}) then
      local latest, lines = {{}}, {{}}
      for line in grown:gmatch('[^\\n]+\\n') do
        local item = line:sub(14)
        if line > (latest[item] or '') then latest[item] = line end
      end
      for _, line in pairs(latest) do lines[#lines + 1] = line end
      table.sort(lines)
      grown = table.concat(lines, '', math.max(#lines - {shown.ITEMS} + 1, 1))
    end
    redis.call('SET', key, grown, 'EX', {shown.SECONDS})
  end
end
"""

# See `redis_receipts`. Returns the counter that was raised, and its value.
_RECEIPT = """
local function receipt(key, counter, expected, tag, entries)
  local period, stored = unpack(redis.call('HMGET', key, 'period', counter))
  period = period or '0'
  if counter:match('^%d+') ~= period or tonumber(stored or 0) < tonumber(expected) then
    counter = period .. ':' .. redis.sha1hex(tag):sub(1, 16)
  end
  return {counter, redis.call('HINCRBY', key, counter, entries)}
end
"""

BEGIN_PERIOD = f"""{_EVEN_IF_FULL}
local period = math.max(tonumber(ARGV[1]), (redis.call('HGET', KEYS[1], 'period') or 0) + 1)
redis.call('HSET', KEYS[1], 'period', period)
return period
"""

# Unless Redis has gone back in time meanwhile.
END_PERIOD = f"""{_EVEN_IF_FULL}
if redis.call('HGET', KEYS[1], 'period') == ARGV[1] then redis.call('HSET', KEYS[1], 'archived', ARGV[1]) end
"""

# All or nothing. It returns the places of repeated ids, the users who were erased after one of their entries
# was received, the users to compact, and a receipt. With any of the first two it writes nothing, so that it
# never has to look inside a batch: the caller leaves those entries out and calls again. Each shard's share
# has three keys, and in ARGV its log's batch, its feed's batch and its users' frames.
APPEND = (
    f"#!lua{_ADD_FRAMES}{_ADD_SHOWN}{_BATCHES}{_RECEIPT}{redis_memory.FUNCTIONS}"
    + """
local memory, outcomes, tallies, receipts = unpack(KEYS, 1, 4)
local tag, packed_marks, numbers, counter, expected = unpack(ARGV, 2, 6)
local hours, room, entries, viewers, ids, counters, sums, shares = unpack((cmsgpack.unpack(ARGV[1])))

local marks, repeats, erased, grown = {}, {}, {}, {}
for i = 1, #packed_marks / 9 do marks[i] = packed_marks:sub(9 * i - 8, 9 * i) end
if #marks > 0 then recall(memory, marks, hours) end
for i = 1, ids do
  if not is_first(marks[i]) then repeats[#repeats + 1] = i - 1 end
end
for s, share in ipairs(shares) do
  local erasures, earliest = unpack(share)
  for i, time in ipairs(redis.call('HMGET', KEYS[3 * s + 2], unpack(erasures))) do
    if time and earliest[i] <= tonumber(time) then erased[#erased + 1] = {erasures[i], time} end
  end
end
if #repeats + #erased > 0 then return {repeats, erased, grown, {}} end

local counts = {}
local function count(name) if name then counts[name] = (counts[name] or 0) + 1 end end
for i = 1, #numbers do
  local mark, own = marks[ids + i], counters[numbers:byte(i) + 1]
  if not first_tag(mark) then count(own[1]) end
  if is_first(mark) then count(own[2]) end
end
local at = 7
for s, share in ipairs(shares) do
  local users, log, feed = unpack(KEYS, 3 * s + 2, 3 * s + 4)
  local log_size, feed_size, framed = unpack(share, 3)
  push(log, users, 'log-size', tag, log_size, ARGV[at])
  if feed_size > 0 then push_feed(feed, users, room, tag, feed_size, ARGV[at + 1]) end
  add_frames(users, at + 2, at + 1 + 2 * framed, grown)
  at = at + 2 + 2 * framed
end
add_shown(viewers)
for name, added in pairs(counts) do redis.call('HINCRBY', outcomes, name, added) end
for name, added in pairs(sums) do redis.call('HINCRBYFLOAT', tallies, name, added) end
if #marks > 0 then remember(memory, hours) end
return {repeats, erased, grown, receipt(receipts, counter, expected, tag, entries)}
"""
)

# Move a batch from format 1's stream to the log, unless another process has just done so.
FROM_STREAM = f"""{_EVEN_IF_FULL}{_BATCHES}
local moved = redis.call('XDEL', KEYS[3], unpack(ARGV, 3))
if moved > 0 then push(KEYS[2], KEYS[1], 'log-size', ARGV[1], #ARGV - 2, ARGV[2]) end
"""

RESTORE = f"#!lua{_ADD_FRAMES}return add_frames(KEYS[1], 1, #ARGV, {{}})"

RESTORE_SHOWN = f"#!lua{_ADD_SHOWN}add_shown(#KEYS)"

RESTORE_FEED = f"#!lua{_BATCHES}push_feed(KEYS[2], KEYS[1], unpack(ARGV))"

# Swap each value's first bytes for their merged form, if they are still there, and set older entries aside.
COMPACT = f"""{_EVEN_IF_FULL}
for i = 1, #ARGV, 5 do
  local user, length, fingerprint, merged, older = unpack(ARGV, i, i + 4)
  local value = redis.call('HGET', KEYS[1], user) or ''
  if redis.sha1hex(value:sub(1, length)) == fingerprint then
    redis.call('HSET', KEYS[1], user, merged .. value:sub(length + 1))
    if older ~= '' then
      local field = 'older:' .. user
      redis.call('HSET', KEYS[1], field, (redis.call('HGET', KEYS[1], field) or '') .. older)
    end
  end
end
"""

# A cursor counts the batches ever fed. Returns the next one, the number of entries, and the entries.
READ_FEED = f"""{_BATCHES}
local dropped = (redis.call('HGET', KEYS[1], 'feed-batches') or 0) - redis.call('LLEN', KEYS[2])
local at, wanted, parts, count, step = math.max(ARGV[1] - dropped, 0), tonumber(ARGV[2]), {{}}, 0, 4
while count < wanted do
  local batches = redis.call('LRANGE', KEYS[2], at, at + step - 1)
  if #batches == 0 then break end
  for _, batch in ipairs(batches) do count, parts[#parts + 1] = count + count_of(batch), batch:sub(13) end
  at, step = at + #batches, math.min(4 * step, math.ceil((wanted - count) * #parts / (count + 1)))
end
return {{dropped + at, count, table.concat(parts)}}
"""

# Drop the log's first batches, unless their first and last tags show that they are not those that were read.
TRIM = f"""{_EVEN_IF_FULL}
local batches, entries, first, last = unpack(ARGV)
local function tag(at) return (redis.call('LINDEX', KEYS[2], at) or ''):sub(5, 12) end
if tag(0) ~= first or tag(batches - 1) ~= last then return end
redis.call('LTRIM', KEYS[2], batches, -1)
-- An erasure may have counted some of these entries off already.
local left = math.max((redis.call('HGET', KEYS[1], 'log-size') or 0) - entries, 0)
redis.call('HSET', KEYS[1], 'log-size', redis.call('EXISTS', KEYS[2]) * left)
"""

# After the users' hash, KEYS has what each user was shown.
ERASE = f"""{_EVEN_IF_FULL}
for i = 1, #ARGV, 3 do
  local user, erased_at, tombstone = unpack(ARGV, i, i + 2)
  redis.call('HSET', KEYS[1], user, tombstone, 'erased:' .. user, erased_at)
  redis.call('HDEL', KEYS[1], 'older:' .. user)
end
redis.call('DEL', unpack(KEYS, 2))
redis.call('HINCRBY', KEYS[1], 'erasures', 1)
"""

# Returns 0 if the batch has changed or gone since it was read.
REPLACE_BATCH = f"""{_EVEN_IF_FULL}{_BATCHES}
local at = redis.call('LPOS', KEYS[2], ARGV[2], 'RANK', -1)
if not at then return 0 end
redis.call('LSET', KEYS[2], at, ARGV[3])
redis.call('HINCRBY', KEYS[1], ARGV[1], count_of(ARGV[3]) - count_of(ARGV[2]))
return 1
"""

# Numbers come as text of one length, since Lua's own would round them.
NOTE_ARCHIVE = f"""{_EVEN_IF_FULL}
local known = redis.call('HGET', KEYS[1], 'archive') or ARGV[1]
if known < ARGV[2] then redis.call('HDEL', KEYS[1], ARGV[4]) end
if known < ARGV[3] then redis.call('HSET', KEYS[1], 'archive', ARGV[3]) end
"""

# SET, with its options, and then the value.
SET = f"""{_EVEN_IF_FULL}
redis.call('SET', KEYS[1], unpack(ARGV))
return redis.call('GET', KEYS[1])
"""

# Revisions follow the clock, so they keep rising even after a flush.
# Returns the refused items, the places of those that were stored, and their receipt.
PUT_ITEMS = (
    f"#!lua{_BATCHES}{_RECEIPT}"
    + """
local users, states, times, revisions, log, receipts = unpack(KEYS)
local tag, counter, expected = unpack(ARGV, 1, 3)
local now, lines, places, refused = redis.call('TIME'), {}, {}, {}
local latest = tonumber(redis.call('ZRANGE', revisions, -1, -1, 'WITHSCORES')[2] or 0)
local revision = math.max(latest, now[1] * 1e6 + now[2])
for i = 4, #ARGV, 5 do
  local item, time, basis, state, line = unpack(ARGV, i, i + 4)
  local stored = tonumber(redis.call('HGET', times, item) or 0)
  if stored > tonumber(basis) then
    refused[#refused + 1] = item
  elseif stored < tonumber(time) then
    revision, lines[#lines + 1], places[#places + 1] = revision + 1, line, (i - 4) / 5
    redis.call('HSET', states, item, state)
    redis.call('HINCRBY', users, 'item-count', redis.call('HSET', times, item, time))
    redis.call('ZADD', revisions, string.format('%.0f', revision), item)
  end
end
if #lines == 0 then return {refused, places, {}} end
push(log, users, 'log-size', tag, #lines, table.concat(lines))
return {refused, places, receipt(receipts, counter, expected, tag, #lines)}
"""
)

# If one of the three keys of item changes was deleted, or all were, drop the rest and the marks in ARGV, so
# that a refill follows. It has no `#!lua`, since a replica or a full Redis must answer it.
CHECK_ITEMS = """
local users, states, times, revisions = unpack(KEYS)
local count, noted = redis.call('HLEN', states), tonumber(redis.call('HGET', users, 'item-count') or 0)
if count < noted or count ~= redis.call('HLEN', times) or count ~= redis.call('ZCARD', revisions) then
  redis.call('UNLINK', states, times, revisions)
  redis.call('HDEL', users, 'item-count', unpack(ARGV))
elseif count > noted then
  redis.pcall('HSET', users, 'item-count', count)
end
"""

CHANGED_ITEMS = """
local found = redis.call('ZRANGEBYSCORE', KEYS[2], '(' .. ARGV[1], '+inf', 'WITHSCORES', 'LIMIT', 0, ARGV[2])
local states = {}
for i = 1, #found, 2 do states[#states + 1] = redis.call('HGET', KEYS[1], found[i]) end
return {states, found[#found] or ARGV[1]}
"""

# A hash is complete only if the mark set before filling it has survived.
MARK_COMPLETE = """
if redis.call('HDEL', KEYS[1], ARGV[1]) == 1 then redis.call('HSETNX', KEYS[1], ARGV[2], ARGV[3]) end
"""

ACQUIRE = f"""{_EVEN_IF_FULL}
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
"""

RELEASE = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"

# Note the versions in use, and return those that nobody has used for ARGV[1] seconds.
IDLE_VERSIONS = f"""{_EVEN_IF_FULL}
local now = redis.call('TIME')[1]
for i = 2, #ARGV do redis.call('ZADD', KEYS[1], now, ARGV[i]) end
return redis.call('ZRANGE', KEYS[1], '-inf', now - ARGV[1], 'BYSCORE')
"""
