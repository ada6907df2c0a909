# Prometheus alert rules. They expect one scrape job for each pipeline, named
# millrace or millrace-SOMETHING, with each of its processes as a target.
# docs/operations.md describes the response to each alert.
groups:
  - name: millrace
    rules:
      - alert: MillraceNoWriter
        expr: max by (job) (up{job=~"millrace.*"}) unless on (job) millrace_pending_files
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no writer, so nothing is committed."

      - alert: MillraceNoLister
        expr: millrace_pending_files unless on (job) millrace_listings_total
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no lister, so new files are not detected."

      - alert: MillraceNoParsers
        expr: millrace_parsers{state="live"} == 0 and on (job, instance) millrace_pending_files > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has pending files and no parser."

      - alert: MillraceBrokerLost
        expr: millrace_broker_connected == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot connect to NATS."

      - alert: MillraceNotReady
        expr: up{job=~"millrace.*"} == 0 or millrace_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down or not ready."

      - alert: MillraceBacklogOld
        expr: millrace_oldest_pending_age_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A file of {{ $labels.job }} has been pending for {{ $value | humanizeDuration }}."

      # Set this to slightly more than the longest normal interval between file arrivals.
      - alert: MillraceNothingCommitted
        expr: time() - millrace_last_commit_timestamp_seconds > 26 * 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has committed nothing for {{ $value | humanizeDuration }}."

      - alert: MillraceFilesFailed
        expr: millrace_files{state="failed"} > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has {{ $value }} failed files."

      - alert: MillraceFilesHeld
        expr: millrace_files{state="held"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} has {{ $value }} held files that need a decision."

      - alert: MillraceRowsRejected
        expr: delta(millrace_rows{outcome="rejected"}[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.job }} rejected rows in the last hour."

      - alert: MillraceListingFails
        expr: increase(millrace_listing_errors_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot list a source."

      - alert: MillraceReplicaRefused
        expr: increase(millrace_refusals_total[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A lister or parser of {{ $labels.job }} has settings that differ from the writer's."

      - alert: MillraceRetrying
        expr: increase(millrace_file_retries_total[10m]) > 0 or increase(millrace_broker_retries_total[10m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is retrying repeatedly."

      - alert: MillraceMalformedMessages
        expr: increase(millrace_malformed_messages_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: "The {{ $labels.role }} at {{ $labels.instance }} is dropping malformed messages."
