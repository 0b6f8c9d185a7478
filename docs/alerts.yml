# Example rules for Prometheus, for a scrape job named notifykit.
# Every web process reports the whole installation, so these take the max of the instances, never their sum.
groups:
  - name: notifykit
    rules:
      - alert: NotifyKitDown
        expr: absent(up{job="notifykit"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No web process returns metrics, or the database is unavailable. Run `notifykit doctor`.

      - alert: NotifyKitQueueUnserved
        expr: max by (queue) (notifykit_queue_workers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No live worker serves {{ $labels.queue }}, so jobs there wait."

      - alert: NotifyKitBacklogOld
        expr: max by (queue) (notifykit_backlog_oldest_wait_seconds) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A job has waited {{ $value | humanizeDuration }} in {{ $labels.queue }}."

      - alert: NotifyKitJobsFailing
        expr: >
          max by (channel, priority) (rate(notifykit_jobs_failed_total[15m]))
          > 0.1 * max by (channel, priority) (rate(notifykit_jobs_completed_total[15m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "More than one {{ $labels.channel }} job fails for each ten that complete."

      - alert: NotifyKitCriticalJobsSlow
        expr: >
          histogram_quantile(0.95,
            max by (channel, le) (rate(notifykit_delivery_seconds_bucket{priority="critical"}[10m]))) > 30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One critical {{ $labels.channel }} job in twenty takes over 30 seconds."

      - alert: NotifyKitProviderRefusesAccount
        expr: >
          max by (provider)
            (increase(notifykit_provider_outcomes_total{outcome="account_fault", provider!="none"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.provider }} refuses a tenant's key or sender."

      - alert: NotifyKitProviderDown
        expr: max(notifykit_providers_down) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} providers have taken nothing for an hour. Their messages wait or fail over."

      - alert: NotifyKitEndpointDown
        expr: max(notifykit_endpoints_down) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} endpoints have taken no event for an hour. Their owners have been told."

      - alert: NotifyKitPaused
        expr: max(notifykit_paused_seconds) > 900
        labels: {severity: critical}
        annotations:
          summary: "Everything has been paused for {{ $value | humanizeDuration }}. Run `notifykit resume` to send."

      - alert: NotifyKitRedisDown
        expr: min(notifykit_broker_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Redis is not answering. Nothing is lost, but jobs wait a few seconds longer.
