# The container's config. Whoever reaches port 8400 can spend the keys: publish it on 127.0.0.1.
listen: 0.0.0.0:8400
allow_anonymous: true
admin:
  listen: 0.0.0.0:8401
  token: ${BREAKWATER_ADMIN_TOKEN}

upstreams:
  openai:
    key: ${OPENAI_API_KEY:-}
  anthropic:
    key: ${ANTHROPIC_API_KEY:-}
