"""The steps that run inside Redis. Each touches one Cluster slot.

They are sent whole, with EVAL, because a restart or a failover empties the script cache.
"""

from collections.abc import Sequence

from reelrank.store.redis_link import Argument, Command


def call(script: str, keys: Sequence[str], *arguments: Argument) -> Command:
    return ("EVAL", script, len(keys), *keys, *arguments)


# For each user in ARGV[2..], the mark ARGV[1] and their field, from two hashes of KEYS. One command costs
# the client far less than two per user. Only outside a Cluster may the keys lie in several slots.
READ_USERS = """
local found = {}
for i, key in ipairs(KEYS) do
  found[2 * i - 1], found[2 * i] = unpack(redis.call('HMGET', key, ARGV[1], ARGV[1 + math.ceil(i / 2)]))
end
return found
"""

_ADD_FRAMES = """
local function add_frames(users, frames)
  local grown = {}
  for user, parts in pairs(frames) do
    local value = (redis.call('HGET', users, user) or '') .. table.concat(parts)
    redis.call('HSET', users, user, value)
    local count, at = 0, 1
    while at <= #value and count <= 4 do
      at, count = at + 4 + struct.unpack('>I4', value, at), count + 1
    end
    if count > 4 then grown[#grown + 1] = {user, value} end
  end
  return grown
end
local frames = {}
local function note_frame(user, frame)
  frames[user] = frames[user] or {}
  table.insert(frames[user], frame)
end
"""

# Returns how many entries were new, and the users who have enough frames to be worth compacting.
APPEND = (
    _ADD_FRAMES
    + """
local users, log, outcomes, prefix, seconds = KEYS[1], KEYS[2], KEYS[3], ARGV[1], ARGV[2]
local function is_first(key) return redis.call('SET', prefix .. key, 1, 'NX', 'EX', seconds) end
local accepted = 0
for i = 3, #ARGV, 7 do
  local user, entry, frame, event, shown, version, outcome = unpack(ARGV, i, i + 6)
  if event == '' or is_first('event:' .. event) then
    accepted = accepted + 1
    redis.call('XADD', log, '*', 'user', user, 'entry', entry)
    if frame ~= '' then note_frame(user, frame) end
    if version ~= '' then
      for _, kind in ipairs({'shown', outcome}) do
        if kind ~= 'other' and is_first(kind .. ':' .. shown) then
          redis.call('HINCRBY', outcomes, kind .. ':' .. version, 1)
        end
      end
    end
  end
end
return {accepted, add_frames(users, frames)}
"""
)

RESTORE = (
    _ADD_FRAMES
    + """
for i = 1, #ARGV, 2 do note_frame(ARGV[i], ARGV[i + 1]) end
return add_frames(KEYS[1], frames)
"""
)

# Swap a value's first bytes for their merged form, if they are still there.
COMPACT = """
local value, length = redis.call('HGET', KEYS[1], ARGV[1]) or '', tonumber(ARGV[2])
if redis.sha1hex(value:sub(1, length)) == ARGV[3] then
  redis.call('HSET', KEYS[1], ARGV[1], ARGV[4] .. value:sub(length + 1))
end
"""

# Returns the place to go on from, or nothing at the end of the log.
ERASE_LOGGED = """
local entries = redis.call('XRANGE', KEYS[1], ARGV[2], ARGV[3], 'COUNT', 2000)
for _, entry in ipairs(entries) do
  if entry[2][2] == ARGV[1] then redis.call('XDEL', KEYS[1], entry[1]) end
end
if #entries == 2000 then return '(' .. entries[2000][1] end
"""

# Returns the place of the log's last entry: later ones came after the erasure.
ERASE = """
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
local last = redis.call('XREVRANGE', KEYS[2], '+', '-', 'COUNT', 1)[1]
return last and last[1]
"""

# Revisions follow the clock, so they keep rising even after a flush.
PUT_ITEMS = """
local states, times, revisions, log = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local now = redis.call('TIME')
local latest = tonumber(redis.call('ZRANGE', revisions, -1, -1, 'WITHSCORES')[2] or 0)
local revision = math.max(latest, now[1] * 1e6 + now[2])
for i = 1, #ARGV, 3 do
  local item, time, state = unpack(ARGV, i, i + 2)
  if tonumber(time) > tonumber(redis.call('HGET', times, item) or 0) then
    revision = revision + 1
    redis.call('HSET', states, item, state)
    redis.call('HSET', times, item, time)
    redis.call('ZADD', revisions, string.format('%.0f', revision), item)
    redis.call('XADD', log, '*', 'user', '', 'entry', state)
  end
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

ACQUIRE = """
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1
"""

RELEASE = "if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('DEL', KEYS[1]) end"

# Note the versions in use, and return those that nobody has used for ARGV[1] seconds.
IDLE_VERSIONS = """
local now = tonumber(redis.call('TIME')[1])
for i = 2, #ARGV do redis.call('ZADD', KEYS[1], now, ARGV[i]) end
return redis.call('ZRANGE', KEYS[1], '-inf', now - ARGV[1], 'BYSCORE')
"""
