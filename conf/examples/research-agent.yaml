# A research agent: a model, a search tool with a rate limit, a news tool that is often down, and a
# store for its reports. docs/research-agent.md walks through it.
upstreams:
  openai:
    key: ${OPENAI_API_KEY}
  search:
    url: https://search.example.com
    api: http
    key: ${SEARCH_API_KEY}
    # Its 429s say when to come back. A search is worth that wait, if it is short.
    retry: {attempts: 4, max_retry_after: 20s}
  news:
    url: https://news.example.com
    api: http
    operations:
      # Old headlines are better than none, as long as the model is told their age.
      - {match: GET /headlines, stale: 6h, retry: {attempts: 2, base_delay: 100ms}}
  reports:
    url: https://reports.example.com
    api: http
    operations:
      # It does not deduplicate, so after a timeout, look for the report before saving it again.
      - match: POST /reports
        name: save_report
        dedupe: [/slug]
        timeouts: {response: 10s}
        verify:
          get: /reports?slug={body.slug}
          found: /data/0
          settle: 2s

routes:
  - path: /v1
    to: [openai]
    recover: {reflections: 2}
  - {path: /search, to: [search]}
  - {path: /news, to: [news]}
  - {path: /archive, to: [reports]}
