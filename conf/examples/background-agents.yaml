# Nobody watches a background agent's tokens arrive, so it can trade speed for certainty. Give such
# agents the base URL http://127.0.0.1:8400/background, and people http://127.0.0.1:8400/v1.
upstreams:
  openai:
    key: ${OPENAI_API_KEY}
  anthropic:
    key: ${ANTHROPIC_API_KEY}

routes:
  - path: /background
    to: &chain [openai, {upstream: anthropic, model: claude-sonnet-5}]
    # Only whole streams are delivered, so one that is cut at any point is retried unseen.
    stream: {buffer: true}
    # Wait out rate limits, and stay longer with the target whose prompt cache is warm.
    retry: {attempts: 6, max_delay: 2m, max_retry_after: 5m, failover_wait: 1m}
    deadline: 2h

  - path: /v1
    to: *chain
    timeouts: {first_token: 45s}
    retry: {attempts: 2, failover_wait: 1s}
