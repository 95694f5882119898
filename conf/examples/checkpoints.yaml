# An agent that sends Breakwater-Session and Breakwater-Step can crash and start over: the steps
# that it had finished are replayed, with no tokens spent and no effect repeated.
store: {max_size: 4GiB}
notify: {url: "${ESCALATION_WEBHOOK:-}"}

upstreams:
  openai:
  orders: {url: https://orders.example.com, api: http}

routes:
  - {path: /v1, to: [openai], checkpoint: true}
  - {path: /orders, to: [orders], checkpoint: true, escalate: true}
