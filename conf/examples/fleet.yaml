# Every replica behind the balancer runs this same file.
listen: 0.0.0.0:8400             # allowed, since every tenant has a key

redis:
  url: redis://redis.internal:6379/0
  password: ${REDIS_PASSWORD}

upstreams:
  openai:
    key: ${OPENAI_API_KEY}
    throttle: {rpm: 5000}        # for all replicas together
    bulkhead: {concurrency: 200} # for each

routes:
  - {path: /v1, to: [openai]}

budget:
  session_tokens: 5000000        # wherever the session's calls land

tenants:
  batch:
    key: ${BATCH_TENANT_KEY}
    tokens_per_day: 10000000
