# Plain HTTP tools. GET http://127.0.0.1:8400/search/query?q=x asks
# https://search.example.com/v2/query?q=x.
#
# GET is retried, and fails over. PUT and DELETE are retried on the same upstream. A POST that may
# have arrived is never sent again.
upstreams:
  search:
    url: https://search.example.com/v2
    api: http
    key: ${SEARCH_API_KEY}
    key_header: X-Api-Key
    # After an outage, this GET must pass before a real call is risked.
    breaker: {probe: /health}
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
