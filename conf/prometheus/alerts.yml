# Alerts, each raised once for a whole job. docs/alerts.md has a runbook for each.
#
# breakwater_trouble_seconds exists for as long as the trouble does, so these need neither traffic
# nor an earlier sample. The two minutes bridge a missed scrape. A model's name may be a client's
# text, so it stays in its label and out of the annotations, which chat tools show as markup.
groups:
  - name: breakwater-alerts
    rules:
      - alert: BreakwaterBreakerOpen
        expr: |
          max by (job, upstream, model, injected) (
            max_over_time(breakwater_trouble_seconds{kind="breaker_open"}[2m])
          ) > 300
        labels:
          severity: '{{ if eq $labels.injected "true" }}info{{ else }}critical{{ end }}'
        annotations:
          summary: 'A breaker of {{ $labels.upstream }} has been open for over five minutes{{ if eq $labels.injected "true" }} (injected fault){{ end }}'
          description: Its calls go to a fallback, or fail if they have none.
          runbook: docs/alerts.md#breakwaterbreakeropen

      # The second case is for a route too quiet ever to have five retries in ten minutes.
      - alert: BreakwaterRetryRateHigh
        expr: |
          (sum by (job, route) (increase(breakwater_retry_causes_total{cause="upstream"}[10m])) >= 5)
            / sum by (job, route) (increase(breakwater_requests_total[10m])) > 0.05
          or
          (sum by (job, route) (increase(breakwater_retry_causes_total{cause="upstream"}[3h])) >= 5)
            / (sum by (job, route) (increase(breakwater_requests_total[3h])) < 200) > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $value | humanizePercentage }} of the calls on {{ $labels.route }} are retried'
          description: An upstream is failing or limiting calls, which costs time and tokens.
          runbook: docs/alerts.md#breakwaterretryratehigh

      - alert: BreakwaterKeyRefused
        expr: |
          max by (job, upstream, key, injected) (
            max_over_time(breakwater_trouble_seconds{kind="key_refused"}[2m])
          )
        labels:
          severity: '{{ if eq $labels.injected "true" }}info{{ else }}critical{{ end }}'
        annotations:
          summary: '{{ $labels.upstream }} refuses {{ with $labels.key }}key {{ . }} of its pool{{ else }}its key{{ end }}{{ if eq $labels.injected "true" }} (injected fault){{ end }}'
          description: The configured key is revoked, expired or lacks a permission.
          runbook: docs/alerts.md#breakwaterkeyrefused

      - alert: BreakwaterQuotaSpent
        expr: |
          max by (job, upstream, key, injected) (
            max_over_time(breakwater_trouble_seconds{kind="quota_spent"}[2m])
          )
        labels:
          severity: '{{ if eq $labels.injected "true" }}info{{ else }}critical{{ end }}'
        annotations:
          summary: '{{ $labels.upstream }} has no quota left for {{ with $labels.key }}key {{ . }} of its pool{{ else }}its key{{ end }}{{ if eq $labels.injected "true" }} (injected fault){{ end }}'
          description: The account is out of credit, or at a spending or daily limit.
          runbook: docs/alerts.md#breakwaterquotaspent

      - alert: BreakwaterModelRetired
        expr: |
          max by (job, upstream, model, injected) (
            max_over_time(breakwater_trouble_seconds{kind="model_retired"}[2m])
          )
        labels:
          severity: '{{ if eq $labels.injected "true" }}info{{ else }}warning{{ end }}'
        annotations:
          summary: '{{ $labels.upstream }} no longer knows a model{{ if eq $labels.injected "true" }} (injected fault){{ end }}'
          description: The config names this model, or it has answered before.
          runbook: docs/alerts.md#breakwatermodelretired

      # Replicas share their escalations, and each reports them all.
      - alert: BreakwaterEscalationWaiting
        expr: max by (job) (max_over_time(breakwater_escalations_open[2m])) > 0
        labels:
          severity: warning
        annotations:
          summary: 'Escalations waiting for a person: {{ $value }}'
          description: Breakwater will not go on with these calls until somebody decides.
          runbook: docs/alerts.md#breakwaterescalationwaiting
