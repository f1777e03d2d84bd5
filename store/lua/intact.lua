-- This is put in front of beat.lua and commit.lua. Each running copy of the bot has a commit log: a stream to which
-- it adds an entry as it writes. If the last entry that it saw is gone, Redis has lost commits.
--
-- intact reports whether nothing is lost. trail is the commit log's key, and seen is that entry's ID, or '' for none.
-- Entries are trimmed only up to one that was found, so a log that begins after seen has lost nothing.
local function intact(trail, seen)
  if seen == '' then return true end
  local found = redis.call('XREVRANGE', trail, seen, '-', 'COUNT', '1')[1]
  if found then return found[1] == seen end
  return redis.call('EXISTS', trail) == 1
end
