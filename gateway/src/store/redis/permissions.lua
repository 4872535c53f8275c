-- Tries each command of `layout.lua` on a key of its own, and gives the ACL rules that are missing.
-- ARGV is a channel. It fails if the server takes no writes.
--
-- Before version 7.2, Redis doesn't say which of a script's commands it refused.
local key = 'toolward:1:probe'

local trials = {
  { 'TIME' }, { 'PUBLISH', ARGV[1], '' }, { 'EXISTS', key }, { 'PTTL', key }, { 'PERSIST', key },
  { 'GET', key }, { 'HGET', key, 0 }, { 'HMGET', key, 0 }, { 'HGETALL', key },
  { 'HEXISTS', key, 0 }, { 'HSTRLEN', key, 0 }, { 'ZSCORE', key, 0 }, { 'ZCOUNT', key, 0, 0 },
  { 'ZRANGE', key, 0, 0 }, { 'ZRANGEBYSCORE', key, 0, 0 }, { 'ZREM', key, 0 },
  { 'ZREMRANGEBYSCORE', key, 0, 0 }, { 'SET', key, 0, 'PX', 1000 }, { 'INCR', key },
  -- These fail on a string, but only after the ACL has passed them.
  { 'HSET', key, 0, 0 }, { 'HINCRBY', key, 0, 0 }, { 'ZADD', key, 0, 0 },
  { 'PEXPIRE', key, 1000 }, { 'PEXPIREAT', key, 1 }, { 'DEL', key },
}

local missing, listed = {}, {}
for _, trial in ipairs(trials) do
  local reply = redis.pcall(unpack(trial))
  local refusal = type(reply) == 'table' and reply.err or ''
  if refusal:find('executing the script') or refusal:find('permission') then
    local rule = refusal:find('run th') and '+' .. trial[1]:lower()
      or refusal:find('channel') and '&toolward:*'
      or '~toolward:*'
    if not listed[rule] then missing[#missing + 1] = rule end
    listed[rule] = true
  elseif trial[1] == 'SET' and refusal ~= '' then
    return reply
  end
end
return missing
