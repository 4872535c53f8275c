-- All that Toolward keeps in Redis, and every operation on it. Each runs atomically, on Redis's
-- clock. ARGV is the operation's name and then its arguments.
--
-- The number in ROOT is the layout's version.
--
--   SPACE:entry:KEY    hash        owner, value, expires
--   SPACE:owner:OWNER  sorted set  that owner's keys, by expiry
--   SPACE:all          sorted set  everyone's keys, by expiry
--   bucket:KEY         string      when the bucket will be full again, in microseconds
--   seats:KEY          sorted set  leases, by expiry
--   replica:ID         string      there while that replica shows signs of life; its backlog in bytes
--   master             hash        with sentinels: its address, and the count of commits that it began with
--   mark               string      written only so that WAIT has a write to wait for
--   tallies            hash        counters
--   commits            string      how many commits there have been that must not be forgotten
local ROOT = 'toolward:1:'

-- What lasts this many milliseconds gets no expiry, so that no `volatile-` policy can evict it.
local FOREVER = 100 * 365 * 24 * 3600 * 1000

-- The spaces whose commits count in `commits`.
local COUNTED = {
  approvals = true, blocks = true, confirmations = true, flows = true, grants = true, idempotency = true, switches = true,
}

local call = redis.call
local time = call('TIME')
local micros = time[1] * 1000000 + time[2]
local millis = micros / 1000

local read = 0
local function text()
  read = read + 1
  return ARGV[read]
end
local function number() return tonumber(text()) end
local function more() return read < #ARGV end

-- Lua would write a long number with an exponent.
local function whole(value) return string.format('%.0f', math.ceil(value)) end
local after_now = string.format('(%.3f', millis)

local function entry_key(space, key) return ROOT .. space .. ':entry:' .. key end
local function index_key(space, owner)
  return ROOT .. space .. (owner and ':owner:' .. owner or ':all')
end
local function entry(space, key)
  local fields = call('HMGET', entry_key(space, key), 'owner', 'value', 'expires')
  return fields[1] and fields
end
local function live_keys(index, limit)
  return call('ZRANGEBYSCORE', index, after_now, '+inf', 'LIMIT', 0, limit)
end

-- Adds to a sorted set whose members expire. The set lasts as long as its last member.
local function enlist(set, member, lasts)
  call('ZREMRANGEBYSCORE', set, '-inf', whole(millis - 1))
  -- -1 is a set with no expiry.
  local left = call('PTTL', set)
  call('ZADD', set, string.format('%.3f', millis + lasts), member)
  if lasts >= FOREVER then
    call('PERSIST', set)
  elseif left ~= -1 and left < lasts then
    call('PEXPIRE', set, whole(lasts))
  end
end

local function set_bucket(key, full_at)
  if full_at > micros then
    call('SET', key, whole(full_at), 'PX', whole((full_at - micros) / 1000))
  else
    call('DEL', key)
  end
end

local operations = {}

function operations.get() return entry(text(), text()) end

function operations.get_up_to()
  local name, limit = entry_key(text(), text()), number()
  if call('HEXISTS', name, 'value') == 0 then return false end
  local size = call('HSTRLEN', name, 'value')
  return { size, size <= limit and call('HGET', name, 'value') }
end

function operations.keys()
  local limit = text()
  return live_keys(index_key(text(), text()), limit)
end

function operations.count() return call('ZCOUNT', index_key(text(), text()), after_now, '+inf') end

-- How long the space's last entry has left, in milliseconds.
function operations.last_expiry()
  local last = call('ZRANGE', index_key(text()), -1, -1, 'WITHSCORES')[2]
  return math.ceil(math.max((tonumber(last) or 0) - millis, 0))
end

function operations.entries()
  local limit, space, found = text(), text(), {}
  for _, key in ipairs(live_keys(index_key(space), limit)) do
    local fields = entry(space, key)
    if fields then found[#found + 1] = { key, fields } end
  end
  return found
end

-- Eviction can take an index and leave its entries. Whoever then misses an entry and puts it again
-- finds it in the way.
local function reindex(space, key)
  if call('ZSCORE', index_key(space), key) then return end
  local left = call('PTTL', entry_key(space, key))
  enlist(index_key(space), key, left == -1 and FOREVER or math.max(left, 1))
end

-- Redis can't roll back, so every expectation is checked before anything is written. The result is 0 if
-- one fails, and otherwise one more than the commit's place among `commits`, if it counts there.
function operations.commit()
  local writes, counts = {}, false
  while more() do
    local space, key, expect = text(), text(), text()
    if expect ~= 'anything' then
      local wanted = expect == 'value' and text()
      if call('HGET', entry_key(space, key), 'value') ~= wanted then
        if expect == 'absent' then reindex(space, key) end
        return 0
      end
    end
    local write = text()
    if write == 'put' then
      writes[#writes + 1] = { space, key, number(), text(), text(), text() }
    elseif write == 'delete' then
      writes[#writes + 1] = { space, key, 0 }
    end
  end
  for _, write in ipairs(writes) do
    local space, key, lasts, owner, value, expires = unpack(write)
    counts = counts or COUNTED[space]
    local name = entry_key(space, key)
    local former = call('HGET', name, 'owner')
    -- Out of memory, Redis refuses a script only if its first write is one that can grow the data.
    if lasts > 0 then call('HSET', name, 'owner', owner, 'value', value, 'expires', expires) end
    if former then call('ZREM', index_key(space, former), key) end
    if lasts > 0 then
      -- Redis keeps a key through its last millisecond, so the entry expires no sooner than its
      -- place in the index.
      if lasts >= FOREVER then
        call('PERSIST', name)
      else
        call('PEXPIREAT', name, whole(millis + lasts))
      end
      enlist(index_key(space), key, lasts)
      enlist(index_key(space, owner), key, lasts)
    else
      call('DEL', name)
      call('ZREM', index_key(space), key)
    end
  end
  return 1 + (counts and call('INCR', ROOT .. 'commits') or 0)
end

function operations.commits() return tonumber(call('GET', ROOT .. 'commits')) or 0 end

-- Takes a token from every bucket and a seat in every set, or nothing. A refusal is the index of
-- the bucket or set that refused, buckets first, and the wait in microseconds.
function operations.admit()
  local buckets, seats, refusal = {}, {}, false
  for place = 1, number() do
    local key, interval, burst = ROOT .. 'bucket:' .. text(), number(), number()
    local full_at = math.max(tonumber(call('GET', key)) or 0, micros)
    local wait = full_at - micros - interval * (burst - 1)
    if wait > (refusal and refusal[2] or 0) then refusal = { place - 1, wait } end
    buckets[place] = { key, full_at + interval }
  end
  local lease, lasts = text(), number()
  while more() and not refusal do
    local key, most = ROOT .. 'seats:' .. text(), number()
    if call('ZCOUNT', key, after_now, '+inf') >= most then refusal = { #buckets + #seats, 0 } end
    seats[#seats + 1] = key
  end
  if not refusal then
    for _, bucket in ipairs(buckets) do set_bucket(unpack(bucket)) end
    for _, key in ipairs(seats) do enlist(key, lease, lasts) end
  end
  return refusal
end

function operations.refund()
  while more() do
    local key, interval, _ = ROOT .. 'bucket:' .. text(), number(), number()
    set_bucket(key, (tonumber(call('GET', key)) or 0) - interval)
  end
end

function operations.renew()
  local lease, lasts = text(), number()
  while more() do enlist(ROOT .. 'seats:' .. text(), lease, lasts) end
end

function operations.release()
  local lease = text()
  while more() do call('ZREM', ROOT .. 'seats:' .. text(), lease) end
end

function operations.tally()
  while more() do call('HINCRBY', ROOT .. 'tallies', text(), text()) end
end

function operations.tallies() return call('HGETALL', ROOT .. 'tallies') end

function operations.began()
  local key, address = ROOT .. 'master', text()
  if call('HGET', key, 'address') ~= address then
    call('HSET', key, 'address', address, 'commits', whole(operations.commits()))
  end
  return tonumber(call('HGET', key, 'commits'))
end

function operations.mark() call('SET', ROOT .. 'mark', '', 'PX', 1000) end

function operations.beat()
  local key, lasts, heard = ROOT .. 'replica:' .. text(), text(), number()
  local backlog = tonumber(call('GET', key)) or 0
  call('SET', key, whole(math.max(backlog - heard, 0)), 'PX', lasts)
end

function operations.broadcast() call('PUBLISH', text(), text()) end

-- A replica that was killed has no subscription. A replica whose machine vanished has no sign of
-- life. The result is 0 for either, 1 if the message was sent, and 2 if the replica has no room for it.
function operations.send()
  local key, room, channel, message = ROOT .. 'replica:' .. text(), number(), text(), text()
  local sign = call('GET', key)
  if not sign then return 0 end
  -- A replica of an earlier release reports no backlog.
  local backlog = tonumber(sign)
  if backlog and backlog >= room then return 2 end
  if call('PUBLISH', channel, message) == 0 then return 0 end
  if backlog then call('SET', key, whole(backlog + #message), 'KEEPTTL') end
  return 1
end

return operations[text()]()
