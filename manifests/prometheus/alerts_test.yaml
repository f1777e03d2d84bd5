rule_files: [alerts.yaml]
tests:
  - name: an unknown outcome pages, and a healthy bot does not
    interval: 1m
    input_series:
      - {series: 'up{job="mastbot"}', values: 1x20}
      - {series: 'mastbot_outcomes_total{outcome="unknown"}', values: 0x9 1x10}
      - {series: mastbot_slack_undelivered, values: 0 3 0 1 0 2 0 0 1 0 0 4 0 0 1 0 0 0 2 0}
    promql_expr_test:
      - {expr: count(ALERTS), eval_time: 9m, exp_samples: []}
      - expr: ALERTS
        eval_time: 19m
        exp_samples:
          - {labels: 'ALERTS{alertname="MastbotOutcomeUnknown", alertstate="firing", severity="page"}', value: 1}
  - name: every outage pages
    interval: 1m
    input_series:
      - {series: 'up{job="mastbot"}', values: 0x20}
      - {series: mastbot_store_ready, values: 0x20}
      - {series: mastbot_slack_up, values: 0x20}
      - {series: mastbot_slack_undelivered, values: 2x20}
      - {series: mastbot_queue_lag_seconds, values: 90x20}
      - {series: mastbot_store_full_ratio, values: 0.85x20}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing", severity="page"})
        eval_time: 15m
        exp_samples:
          - {labels: "{}", value: 6}
