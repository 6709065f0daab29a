# Example Prometheus rules for the dashboard's /metrics, scraped as the job "coverwatch".
groups:
  # Leave this group out if `coverwatch notify` already sends incidents to Alertmanager.
  - name: coverwatch-incidents
    rules:
      - alert: CoverwatchSetsNotToBeTrusted
        expr: coverwatch_open_incidents{kind=~"coverage_gap|feed_silent"} > 0
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.kind }} at {{ $labels.site }}" }
      - alert: CoverwatchIncident
        expr: coverwatch_open_incidents{kind!~"coverage_gap|feed_silent"} > 0
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.kind }} at {{ $labels.site }}" }

  # What Coverwatch cannot report about itself.
  - name: coverwatch-service
    rules:
      - alert: CoverwatchUnreadable
        expr: up{job="coverwatch"} == 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: The dashboard or its Redis is down. }
      - alert: CoverwatchWorkersDown
        expr: coverwatch_unattended_partitions > 0 or coverwatch_partitions == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: Some partitions have no worker. }
      - alert: CoverwatchBehind
        expr: sum without (topic) (coverwatch_lag_records) > 10000
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "The workers are {{ $value }} records behind." }
      - alert: CoverwatchDeadLetters
        expr: increase(coverwatch_dead_letters_total[15m]) > 0
        labels: { severity: warning }
        annotations: { summary: Records are being refused. Run coverwatch dead-letters. }
      - alert: CoverwatchReceiverUnserved
        expr: coverwatch_receiver_failing == 1 or time() - coverwatch_receiver_seen_timestamp_seconds > 300
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "Alerts are not reaching {{ $labels.receiver }}." }
      - alert: CoverwatchModelAwaitsApproval
        expr: coverwatch_models_awaiting_approval == 1
        labels: { severity: info }
        annotations: { summary: "A refreshed model waits at {{ $labels.site }}." }
