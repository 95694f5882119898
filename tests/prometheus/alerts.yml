# For `promtool test rules`. Each alert fires, does not fire, and clears.
rule_files:
  - ../../conf/prometheus/alerts.yml
evaluation_interval: 1m

tests:
  - name: a breaker alerts once for a fleet, through a restart and a missed scrape
    interval: 1m
    input_series:
      - series: breakwater_trouble_seconds{job="b", instance="1", kind="breaker_open", upstream="openai", model="gpt", injected="false"}
        values: 0+60x7 stale 0 60 stale
      - series: breakwater_trouble_seconds{job="b", instance="2", kind="breaker_open", upstream="openai", model="gpt", injected="false"}
        values: 0+60x7 stale 540 600 stale
      # Open for four minutes, twice.
      - series: breakwater_trouble_seconds{job="b", instance="1", kind="breaker_open", upstream="brief", injected="false"}
        values: 0+60x4 0+60x4 stale
    alert_rule_test:
      - {eval_time: 5m, alertname: BreakwaterBreakerOpen}
      - eval_time: 6m
        alertname: BreakwaterBreakerOpen
        exp_alerts: &breaker
          - exp_labels: {job: b, upstream: openai, model: gpt, injected: "false", severity: critical}
            exp_annotations:
              summary: A breaker of openai has been open for over five minutes
              description: Its calls go to a fallback, or fail if they have none.
              runbook: docs/alerts.md#breakwaterbreakeropen
      - {eval_time: 8m, alertname: BreakwaterBreakerOpen, exp_alerts: *breaker}
      - {eval_time: 10m, alertname: BreakwaterBreakerOpen, exp_alerts: *breaker}
      - {eval_time: 13m, alertname: BreakwaterBreakerOpen}

  - name: a key that one scrape saw refused alerts, though its counter never rose
    interval: 1m
    input_series:
      - series: breakwater_attempts_total{job="b", instance="1", upstream="openai", class="auth"}
        values: _ _ 1x10
      - series: breakwater_trouble_seconds{job="b", instance="1", kind="key_refused", upstream="openai", key="2", injected="false"}
        values: _ _ 0 stale
    alert_rule_test:
      - {eval_time: 1m, alertname: BreakwaterKeyRefused}
      - eval_time: 2m
        alertname: BreakwaterKeyRefused
        exp_alerts:
          - exp_labels: {job: b, upstream: openai, key: "2", injected: "false", severity: critical}
            exp_annotations:
              summary: openai refuses key 2 of its pool
              description: The configured key is revoked, expired or lacks a permission.
              runbook: docs/alerts.md#breakwaterkeyrefused
      - {eval_time: 2m, alertname: BreakwaterQuotaSpent}
      - {eval_time: 5m, alertname: BreakwaterKeyRefused}

  - name: spent quota stands with no traffic, and an injected one pages nobody
    interval: 1m
    input_series:
      - series: breakwater_trouble_seconds{job="b", instance="1", kind="quota_spent", upstream="openai", injected="false"}
        values: _ 0+60x30 stale
      - series: breakwater_trouble_seconds{job="b", instance="2", kind="quota_spent", upstream="openai", injected="false"}
        values: _x10 0+60x21 stale
      - series: breakwater_trouble_seconds{job="b", instance="2", kind="quota_spent", upstream="spare", injected="true"}
        values: _x29 0 60 stale
    alert_rule_test:
      - {eval_time: 0m, alertname: BreakwaterQuotaSpent}
      - eval_time: 30m
        alertname: BreakwaterQuotaSpent
        exp_alerts:
          - exp_labels: {job: b, upstream: openai, injected: "false", severity: critical}
            exp_annotations:
              summary: openai has no quota left for its key
              description: The account is out of credit, or at a spending or daily limit.
              runbook: docs/alerts.md#breakwaterquotaspent
          - exp_labels: {job: b, upstream: spare, injected: "true", severity: info}
            exp_annotations:
              summary: spare has no quota left for its key (injected fault)
              description: The account is out of credit, or at a spending or daily limit.
              runbook: docs/alerts.md#breakwaterquotaspent
      - {eval_time: 34m, alertname: BreakwaterQuotaSpent}

  - name: a retired model alerts, and typos and clients' own keys do not
    interval: 1m
    input_series:
      - series: breakwater_attempts_total{job="b", instance="1", upstream="openai", class="not_found"}
        values: 0+5x20
      - series: breakwater_attempts_total{job="b", instance="1", upstream="openai", class="quota"}
        values: 0+5x20
      - series: breakwater_trouble_seconds{job="b", instance="1", kind="model_retired", upstream="openai", model="<!channel>", injected="false"}
        values: _x10 0+60x3 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: BreakwaterModelRetired}
      - {eval_time: 9m, alertname: BreakwaterQuotaSpent}
      - eval_time: 10m
        alertname: BreakwaterModelRetired
        exp_alerts:
          - exp_labels: {job: b, upstream: openai, model: "<!channel>", injected: "false", severity: warning}
            exp_annotations:
              summary: openai no longer knows a model
              description: The config names this model, or it has answered before.
              runbook: docs/alerts.md#breakwatermodelretired
      - {eval_time: 16m, alertname: BreakwaterModelRetired}

  - name: the retry rate is the fleet's, and only lasting trouble upstream counts
    interval: 1m
    input_series:
      # 8% of the fleet's calls, from minute 10 to 40, and through a restart.
      - {series: 'breakwater_requests_total{job="b", instance="1", route="bad"}', values: 0+50x70}
      - {series: 'breakwater_requests_total{job="b", instance="2", route="bad"}', values: 0+50x14 50+50x55}
      - {series: 'breakwater_retry_causes_total{job="b", instance="1", route="bad", cause="upstream"}', values: 0x70}
      - {series: 'breakwater_retry_causes_total{job="b", instance="2", route="bad", cause="upstream"}', values: 0x10 8+8x3 8+8x25 208x30}
      # 40% on a replica that has a tenth of the calls.
      - {series: 'breakwater_requests_total{job="b", instance="1", route="fair"}', values: 0+90x70}
      - {series: 'breakwater_requests_total{job="b", instance="2", route="fair"}', values: 0+10x70}
      - {series: 'breakwater_retry_causes_total{job="b", instance="2", route="fair", cause="upstream"}', values: 0+4x70}
      - {series: 'breakwater_retry_causes_total{job="b", instance="1", route="fair", cause="request"}', values: 0+20x70}
      - {series: 'breakwater_retry_causes_total{job="b", instance="1", route="fair", cause="key"}', values: 0+20x70}
      - {series: 'breakwater_retry_causes_total{job="b", instance="1", route="fair", cause="injected"}', values: 0+20x70}
      # One bad minute.
      - {series: 'breakwater_requests_total{job="b", instance="1", route="blip"}', values: 0+100x70}
      - {series: 'breakwater_retry_causes_total{job="b", instance="1", route="blip", cause="upstream"}', values: 0x20 100x50}
    alert_rule_test:
      - {eval_time: 20m, alertname: BreakwaterRetryRateHigh}
      - eval_time: 30m
        alertname: BreakwaterRetryRateHigh
        exp_alerts: &retries
          - exp_labels: {job: b, route: bad, severity: warning}
            exp_annotations:
              summary: 8% of the calls on bad are retried
              description: An upstream is failing or limiting calls, which costs time and tokens.
              runbook: docs/alerts.md#breakwaterretryratehigh
      - {eval_time: 31m, alertname: BreakwaterRetryRateHigh, exp_alerts: *retries}
      - {eval_time: 45m, alertname: BreakwaterRetryRateHigh}

  - name: a quiet route alerts on many retries, and not on one
    interval: 1m
    input_series:
      - {series: 'breakwater_requests_total{job="b", instance="1", route="quiet"}', values: 0+0.25x320}
      - {series: 'breakwater_retry_causes_total{job="b", instance="1", route="quiet", cause="upstream"}', values: 0+0.125x120 15x200}
      - {series: 'breakwater_requests_total{job="b", instance="1", route="once"}', values: 0x100 1x220}
      - {series: 'breakwater_retry_causes_total{job="b", instance="1", route="once", cause="upstream"}', values: 0x100 1x220}
    alert_rule_test:
      - {eval_time: 30m, alertname: BreakwaterRetryRateHigh}
      - eval_time: 120m
        alertname: BreakwaterRetryRateHigh
        exp_alerts:
          - exp_labels: {job: b, route: quiet, severity: warning}
            exp_annotations:
              summary: 50% of the calls on quiet are retried
              description: An upstream is failing or limiting calls, which costs time and tokens.
              runbook: docs/alerts.md#breakwaterretryratehigh
      - {eval_time: 280m, alertname: BreakwaterRetryRateHigh}

  - name: escalations that replicas share count once
    interval: 1m
    input_series:
      - {series: 'breakwater_escalations_open{job="b", instance="1"}', values: 0 0 2 2 0x5}
      - {series: 'breakwater_escalations_open{job="b", instance="2"}', values: 0 0 2 2 0x5}
    alert_rule_test:
      - {eval_time: 1m, alertname: BreakwaterEscalationWaiting}
      - eval_time: 2m
        alertname: BreakwaterEscalationWaiting
        exp_alerts:
          - exp_labels: {job: b, severity: warning}
            exp_annotations:
              summary: "Escalations waiting for a person: 2"
              description: Breakwater will not go on with these calls until somebody decides.
              runbook: docs/alerts.md#breakwaterescalationwaiting
      - {eval_time: 6m, alertname: BreakwaterEscalationWaiting}
