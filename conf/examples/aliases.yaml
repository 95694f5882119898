# Clients ask for the model "fast" or "smart", and this file decides what that means today.
# GET /v1/models lists the two. Any other name goes to OpenAI as it is.
upstreams:
  openai:
    key: ${OPENAI_API_KEY}
  anthropic:
    key: ${ANTHROPIC_API_KEY}

routes:
  - path: /v1
    name: fast
    models: [fast]
    # A small model that is slow is as good as down.
    timeouts: {first_token: 15s, response: 1m}
    deadline: 5m
    to:
      - {upstream: openai, model: gpt-5-mini}
      - {upstream: anthropic, model: claude-haiku-4-5}

  - path: /v1
    name: smart
    models: [smart]
    to:
      - {upstream: anthropic, model: claude-sonnet-5}
      - {upstream: openai, model: gpt-5}

  - path: /v1
    name: other
    to: [openai]
