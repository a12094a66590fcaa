# For `promtool test rules`: each alert fires for the instance that deserves it, and for no other.
rule_files: [../../packaging/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'prof_task_state_seconds_bucket{instance="bad", state="RD", le="0.01"}', values: 0+90x30}
      - {series: 'prof_task_state_seconds_bucket{instance="bad", state="RD", le="0.025"}', values: 0+100x30}
      - {series: 'prof_task_state_seconds_bucket{instance="bad", state="RD", le="+Inf"}', values: 0+100x30}
      - {series: 'prof_task_state_seconds_bucket{instance="good", state="RD", le="0.01"}', values: 0+100x30}
      - {series: 'prof_task_state_seconds_bucket{instance="good", state="RD", le="+Inf"}', values: 0+100x30}
      - {series: 'prof_stuck_longest_seconds{instance="bad", state="D"}', values: 0+60x30}
      - {series: 'prof_stuck_longest_seconds{instance="good", state="D"}', values: 2+0x30}
      - {series: 'prof_events_total{instance="bad"}', values: 0+1000x30}
      - {series: 'prof_lost_events_total{instance="bad"}', values: 0+50x30}
      - {series: 'prof_events_total{instance="good"}', values: 0+1000x30}
      - {series: 'prof_lost_events_total{instance="good"}', values: 0+1x30}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{instance="bad"}', value: 3}]
