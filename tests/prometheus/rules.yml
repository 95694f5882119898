# For `promtool test rules`: the recorded values of a fleet of two.
rule_files:
  - ../../conf/prometheus/rules.yml
evaluation_interval: 5m

tests:
  - name: rates are the fleet's, and what is idle has none
    interval: 1m
    input_series:
      - {series: 'breakwater_requests_total{job="b", instance="1", route="chat", outcome="ok"}', values: 0+180x10}
      - {series: 'breakwater_requests_total{job="b", instance="2", route="chat", outcome="rescued"}', values: 0+60x10}
      - {series: 'breakwater_requests_total{job="b", instance="1", route="idle", outcome="ok"}', values: 7x10}
      - {series: 'breakwater_requests_total{job="b", instance="1", outcome="rejected"}', values: 0+60x10}
      - {series: 'breakwater_retry_causes_total{job="b", instance="2", route="chat", cause="upstream"}', values: 0+60x10}
      - {series: 'breakwater_retry_causes_total{job="b", instance="1", route="idle", cause="upstream"}', values: 1x10}
      - {series: 'breakwater_degraded_answers_total{job="b", instance="2", route="chat", kind="fallback"}', values: 0+30x10}
      - {series: 'breakwater_degraded_answers_total{job="b", instance="2", route="chat", kind="repaired"}', values: 0+30x10}
      - {series: 'breakwater_attempts_total{job="b", instance="1", upstream="a", class="ok"}', values: 0+180x10}
      - {series: 'breakwater_attempts_total{job="b", instance="2", upstream="a", class="timeout"}', values: 0+60x10}
      - {series: 'breakwater_attempts_total{job="b", instance="2", upstream="a", class="cancelled"}', values: 0+60x10}
      - {series: 'breakwater_breaker_open_seconds_total{job="b", instance="1", upstream="a", model="m"}', values: 0+30x10}
      - {series: 'breakwater_breaker_open_seconds_total{job="b", instance="2", upstream="a", model="m"}', values: 0+30x10}
    promql_expr_test:
      - expr: route:breakwater_retried:ratio_rate5m
        eval_time: 10m
        exp_samples: [{labels: 'route:breakwater_retried:ratio_rate5m{job="b", route="chat"}', value: 0.25}]
      - expr: route:breakwater_fallback:ratio_rate5m
        eval_time: 10m
        exp_samples: [{labels: 'route:breakwater_fallback:ratio_rate5m{job="b", route="chat"}', value: 0.125}]
      - expr: upstream:breakwater_timeouts:ratio_rate5m
        eval_time: 10m
        exp_samples: [{labels: 'upstream:breakwater_timeouts:ratio_rate5m{job="b", upstream="a"}', value: 0.25}]
      - expr: upstream_model:breakwater_breaker_open:ratio_rate5m
        eval_time: 10m
        exp_samples: [{labels: 'upstream_model:breakwater_breaker_open:ratio_rate5m{job="b", upstream="a", model="m"}', value: 0.5}]

  - name: a class's first retries count, and those from before the first scrape do not
    interval: 1m
    input_series:
      - {series: 'breakwater_build_info{job="b", instance="1"}', values: 1x70}
      - {series: 'breakwater_retried_requests_total{job="b", instance="1", class="reset", outcome="rescued"}', values: _x65 3x5}
      - {series: 'breakwater_retried_requests_total{job="b", instance="1", class="reset", outcome="failed"}', values: _x65 1x5}
      - {series: 'breakwater_retried_requests_total{job="b", instance="1", class="reset", outcome="cancelled"}', values: _x65 9x5}
      - {series: 'breakwater_build_info{job="b", instance="2"}', values: _x60 1x10}
      - {series: 'breakwater_retried_requests_total{job="b", instance="2", class="reset", outcome="failed"}', values: _x60 500x10}
    promql_expr_test:
      - expr: class:breakwater_retry_success:ratio_increase1h
        eval_time: 70m
        exp_samples: [{labels: 'class:breakwater_retry_success:ratio_increase1h{job="b", class="reset"}', value: 0.75}]

  - name: tasks
    interval: 1m
    input_series:
      - {series: 'breakwater_sessions_total{job="b", instance="1", outcome="completed", degraded="false"}', values: 0+2x70}
      - {series: 'breakwater_sessions_total{job="b", instance="2", outcome="completed", degraded="true"}', values: 0+1x70}
      - {series: 'breakwater_sessions_total{job="b", instance="2", outcome="abandoned", degraded="false"}', values: 0+1x70}
      - {series: 'breakwater_session_tokens_total{job="b", instance="1", outcome="completed", degraded="false"}', values: 0+1000x70}
      - {series: 'breakwater_session_tokens_total{job="b", instance="2", outcome="completed", degraded="true"}', values: 0+2000x70}
      - {series: 'breakwater_session_tokens_total{job="b", instance="2", outcome="abandoned", degraded="false"}', values: 0+9000x70}
    promql_expr_test:
      - expr: job:breakwater_task_completion:ratio_increase1h
        eval_time: 70m
        exp_samples: [{labels: 'job:breakwater_task_completion:ratio_increase1h{job="b"}', value: 0.75}]
      - expr: job:breakwater_tokens_per_completed_task:ratio_increase1h
        eval_time: 70m
        exp_samples: [{labels: 'job:breakwater_tokens_per_completed_task:ratio_increase1h{job="b"}', value: 1000}]
