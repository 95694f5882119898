# With prices, the log and /metrics show what each call cost, and what failed attempts wasted.
# They are for a million tokens, in any one currency. These are samples: enter your own.
upstreams:
  openai:
    key: ${OPENAI_API_KEY}
    prices:
      # The first pattern that matches counts, so the narrower one comes first.
      "gpt-5-mini*": {input: 0.25, cached_input: 0.025, output: 2}
      "gpt-5*": {input: 1.25, cached_input: 0.125, output: 10}
  anthropic:
    key: ${ANTHROPIC_API_KEY}
    prices:
      "claude-sonnet-*": {input: 3, cached_input: 0.3, cache_write: 3.75, output: 15}

routes:
  - path: /v1
    to: [openai, {upstream: anthropic, model: claude-sonnet-5}]
