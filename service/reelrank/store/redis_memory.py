"""Redis's memory of the last days' event ids and counted outcomes.

A mark is a fingerprint of 8 bytes and a tag of 1, and a record adds the hour. One hash holds buckets of
records, oldest first, and splits one bucket whenever one is full (linear hashing). That takes 16 bytes a
mark. A plain set takes 64 and a sorted set, which expiry would need, 112: for ten million events a day with
both ids, 2 GB against 16.
"""

from hashlib import sha256

from reelrank.store import base
from reelrank.store.batches import pack
from reelrank.store.records import Event
from reelrank.store.redis_link import Link

# Which shard was the first to get each event id. Only a sharded Redis needs it.
OWNERS = "id-owners:2"


def key_of(link: Link, shard: str) -> str:
    return link.key("memory:2", shard if link.sharded else None)


def hours() -> int:
    return base.MEMORY_SECONDS // 3600


def id_mark(link: Link, id_hash: bytes, shard: str) -> bytes:
    return id_hash[:8] + (shard.encode() if link.sharded else b"-")


def outcome_mark(event: Event, outcome: str) -> bytes:
    return sha256(pack((event.user_id, event.request_id, event.item_id))).digest()[:8] + outcome[0].encode()


# A script calls `recall` with all of its marks, then asks about each, and ends with `remember`.
FUNCTIONS = """
local RECORD, FULL = 12, 32 * 12
local read, write, find = struct.unpack, struct.pack, string.find
local buckets, changed, bucket_of = {}, {}, {}
local size, half, hour
local function recall(key, marks, hours)
  local now = math.floor(redis.call('TIME')[1] / 3600)
  size, half, hour = tonumber(redis.call('HGET', key, 'buckets') or 1), 1, write('>I3', now)
  while 2 * half <= size do half = 2 * half end
  local fields, count, whole = {}, 0, 2 * half
  for i = 1, #marks do
    local number = read('>I4', marks[i]) % whole
    local field = write('>I4', number < size and number or number - half)
    bucket_of[marks[i]] = field
    if not buckets[field] then
      count = count + 1
      buckets[field], fields[count] = '', field
    end
  end
  for i, bucket in ipairs(redis.call('HMGET', key, unpack(fields))) do
    if bucket then
      local at = 1
      while at < #bucket and read('>I3', bucket, at + 9) < now - hours do at = at + RECORD end
      buckets[fields[i]] = at == 1 and bucket or bucket:sub(at)
    end
  end
end
-- The tag with which the mark's fingerprint was first remembered, if it was.
local function first_tag(mark)
  local bucket = buckets[bucket_of[mark]]
  local at = find(bucket, mark:sub(1, 8), 1, true)
  return at and bucket:byte(at + 8)
end
local function is_first(mark)
  local field = bucket_of[mark]
  local bucket = buckets[field]
  if find(bucket, mark, 1, true) then return false end
  buckets[field], changed[field] = bucket .. mark .. hour, true
  return true
end
local function split(key)
  local from, to, staying, going = write('>I4', size - half), write('>I4', size), {}, {}
  local bucket = buckets[from] or redis.call('HGET', key, from) or ''
  for at = 1, #bucket, RECORD do
    local part = read('>I4', bucket, at) % (2 * half) == size and going or staying
    part[#part + 1] = bucket:sub(at, at + RECORD - 1)
  end
  buckets[from], buckets[to] = table.concat(staying), table.concat(going)
  changed[from], changed[to] = true, true
  size = size + 1
  if size == 2 * half then half = size end
end
local function remember(key, hours)
  local full = 0
  for field in pairs(changed) do
    if #buckets[field] > FULL then full = full + 1 end
  end
  for _ = 1, math.min(full, 500) do split(key) end
  local fields, count = {'buckets', size}, 2
  for field in pairs(changed) do
    fields[count + 1], fields[count + 2], count = field, buckets[field], count + 2
  end
  redis.call('HSET', key, unpack(fields))
  redis.call('EXPIRE', key, (hours + 2) * 3600)
end
"""

ADD = f"""#!lua flags=allow-oom{FUNCTIONS}
local marks = {{unpack(ARGV, 2)}}
recall(KEYS[1], marks, tonumber(ARGV[1]))
for _, mark in ipairs(marks) do is_first(mark) end
remember(KEYS[1], ARGV[1])
"""

# Give each event id to the first shard that asks, which is the mark's tag. Returns the refused ones' places.
CLAIM_IDS = f"""#!lua{FUNCTIONS}
local marks, refused = {{unpack(ARGV, 2)}}, {{}}
recall(KEYS[1], marks, tonumber(ARGV[1]))
for i, mark in ipairs(marks) do
  local tag = first_tag(mark)
  if not tag then is_first(mark) elseif tag ~= mark:byte(9) then refused[#refused + 1] = i - 1 end
end
remember(KEYS[1], ARGV[1])
return refused
"""
