# Plain HTTP tools. GET http://127.0.0.1:8400/search/query?q=x asks
# https://search.example.com/v2/query?q=x.
#
# GET is retried, and fails over. PUT and DELETE are retried on the same upstream. A POST that may
# have arrived is never sent again, unless a contract under `operations` says how that is safe.
upstreams:
  search:
    url: https://search.example.com/v2
    api: http
    key: ${SEARCH_API_KEY}
    key_header: X-Api-Key
    # After an outage, this GET must pass before a real call is risked.
    breaker: {probe: /health}
    operations:
      # With both servers down, the last good answer is served, and says that it is.
      - {match: GET /query, stale: 1h}
  search-mirror:
    url: https://search-mirror.example.com/v2
    api: http
    key: ${SEARCH_API_KEY}
    key_query: api_key
  billing:
    # No key here, so the client's own credentials are passed through.
    url: https://billing.example.com
    api: http
    headers: {X-Team: agents}
    operations:
      # The service deduplicates on Idempotency-Key, so a lost answer is safe to ask for again.
      - {match: POST /payments, repeat: keyed, dedupe: [/order_id], fallback: false}
      # This one does not: look for the invoice before sending it again.
      - match: POST /invoices
        request_schema: {type: object, required: [ref]}
        verify:
          get: /invoices?ref={body.ref}
          found: /data/0

routes:
  - path: /search
    to: [search, search-mirror]
    timeouts: {connect: 2s, response: 5s}
    retry: {attempts: 2, base_delay: 200ms}
    deadline: 30s

  - path: /billing
    to: [billing]
    retry:
      # This service answers 423 while a record is locked.
      statuses: {423: retry}
