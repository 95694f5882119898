# When OpenAI fails, Claude answers. Base URL: http://127.0.0.1:8400/v1
upstreams:
  openai:
    key: ${OPENAI_API_KEY}
  anthropic:
    key: ${ANTHROPIC_API_KEY}
routes:
  - path: /v1
    to: [openai, {upstream: anthropic, model: claude-sonnet-5}]
