# Two teams share one provider account. Each sends its own key as the API key.
listen: 0.0.0.0:8400             # allowed, since every tenant has a key

upstreams:
  openai:
    key: ${OPENAI_API_KEY}

routes:
  - {path: /v1, name: small, models: ["*-mini"], to: [openai]}
  - {path: /v1, name: large, to: [openai]}

budget:
  request_tokens: 400000         # one call, over all its attempts
  session_tokens: 5000000        # one task, by Breakwater-Session
  session_retries: 50
  tpm: 2000000                   # everyone together

tenants:
  support:
    key: ${SUPPORT_TENANT_KEY}
    rpm: 600
  batch:
    key: ${BATCH_TENANT_KEY}
    routes: [small]
    concurrency: 20
    tpm: 200000
    tokens_per_day: 10000000
    retries_per_minute: 60
