-- For wrk: post each line of a file in rotation, and end with one line of JSON.
local prepared, sent = {}, 0

function init(arguments)
  wrk.method, wrk.headers["Content-Type"] = "POST", "application/json"
  for line in io.lines(arguments[1]) do
    table.insert(prepared, wrk.format(nil, nil, nil, line))
  end
end

function request()
  sent = sent + 1
  return prepared[1 + sent % #prepared]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests": %d, "seconds": %f, "p50_ms": %f, "p99_ms": %f, "refused": %d, "broken": %d}',
    summary.requests, summary.duration / 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    errors.status, errors.connect + errors.read + errors.write + errors.timeout
  ))
end
