# Breakwater's configuration. After a change, run `breakwater check -c THIS_FILE` and reload.
# Every setting is in `man breakwater.yaml`, and in the manual beside the worked examples.

listen: 127.0.0.1:8400
admin:
  listen: 127.0.0.1:8401

# With no routes, each upstream is served at /NAME, with timeouts, retries and a breaker: set an
# SDK's base URL to http://127.0.0.1:8400/openai. While a variable is unset, the client's own key
# is passed through.
upstreams:
  openai:
    key: ${OPENAI_API_KEY:-}
  anthropic:
    key: ${ANTHROPIC_API_KEY:-}

# For failover, set both keys, uncomment this, and use http://127.0.0.1:8400/v1 instead.
# routes:
#   - path: /v1
#     name: claude
#     models: ["claude-*"]
#     to: [anthropic, {upstream: openai, model: gpt-5}]
#   - path: /v1
#     name: gpt
#     to: [openai, {upstream: anthropic, model: claude-sonnet-5}]
