# Recording rules. Each adds up the replicas of a job. A ratio has no value while there is nothing to
# divide by. See docs/alerts.md.
groups:
  - name: breakwater-rules
    rules:
      - record: route:breakwater_requests:rate5m
        expr: sum by (job, route) (rate(breakwater_requests_total{route!=""}[5m]))

      # Retry rate
      - record: route:breakwater_retried:ratio_rate5m
        expr: |
          sum by (job, route) (rate(breakwater_retry_causes_total[5m]))
            / (route:breakwater_requests:rate5m > 0)

      # Retry success by class. A class's series appears with its first retry, which increase()
      # cannot see. So one that the replica did not have an hour ago counts in full.
      - record: class_outcome:breakwater_retried_requests:increase1h
        expr: |
          sum by (job, class, outcome) (
            (
              (breakwater_retried_requests_total unless breakwater_retried_requests_total offset 1h)
                and on (job, instance) breakwater_build_info offset 1h
            )
            or increase(breakwater_retried_requests_total[1h])
          )
      - record: class:breakwater_retry_success:ratio_increase1h
        expr: |
          sum by (job, class) (class_outcome:breakwater_retried_requests:increase1h{outcome=~"ok|rescued"})
            / (sum by (job, class) (class_outcome:breakwater_retried_requests:increase1h{outcome!="cancelled"}) > 0)

      # Timeout rate
      - record: upstream:breakwater_timeouts:ratio_rate5m
        expr: |
          sum by (job, upstream) (rate(breakwater_attempts_total{class="timeout"}[5m]))
            / (sum by (job, upstream) (rate(breakwater_attempts_total{class!="cancelled"}[5m])) > 0)

      # Fallback activation
      - record: route:breakwater_fallback:ratio_rate5m
        expr: |
          sum by (job, route) (rate(breakwater_degraded_answers_total{kind="fallback"}[5m]))
            / (route:breakwater_requests:rate5m > 0)

      # Time spent open. Replicas share their breakers, so a sum would count one outage many times.
      - record: upstream_model:breakwater_breaker_open:ratio_rate5m
        expr: clamp_max(max by (job, upstream, model) (rate(breakwater_breaker_open_seconds_total[5m])), 1)

      # Task completion, and tokens per completed task. A task is a session.
      - record: outcome:breakwater_sessions:increase1h
        expr: sum by (job, outcome) (increase(breakwater_sessions_total[1h]))
      - record: job:breakwater_task_completion:ratio_increase1h
        expr: |
          sum by (job) (outcome:breakwater_sessions:increase1h{outcome="completed"})
            / (sum by (job) (outcome:breakwater_sessions:increase1h) > 0)
      - record: job:breakwater_tokens_per_completed_task:ratio_increase1h
        expr: |
          sum by (job) (increase(breakwater_session_tokens_total{outcome="completed"}[1h]))
            / (sum by (job) (outcome:breakwater_sessions:increase1h{outcome="completed"}) > 0)
