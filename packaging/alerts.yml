# Prometheus rules for `prof task-state --prometheus`. The thresholds suit a server that answers in
# milliseconds; change them to suit yours.
groups:
  - name: prof
    rules:
      - alert: RunDelayHigh
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(prof_task_state_seconds_bucket{state="RD"}[5m]))) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.instance }}, 1% of waits for a CPU take over 10 ms. `prof why` says who has it."
      - alert: ThreadsStuck
        expr: prof_stuck_longest_seconds{state="D"} > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "On {{ $labels.instance }}, a thread has been uninterruptible for over a minute. `prof why` shows where."
      - alert: ProfLosesEvents
        expr: rate(prof_lost_events_total[5m]) > 0.01 * rate(prof_events_total[5m])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.instance }}, prof loses over 1% of events. Give it a larger -m or a narrower scope."
