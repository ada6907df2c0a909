# For promtool test rules.
rule_files: [../../../config/alerts.yaml]
tests:
  - name: a healthy pipeline with a standby is quiet
    interval: 1m
    input_series:
      - {series: 'up{job="millrace",instance="active"}', values: 1x60}
      - {series: 'up{job="millrace",instance="standby"}', values: 1x60}
      - {series: 'up{job="other",instance="other"}', values: 0x60}
      - {series: 'millrace_ready{job="millrace",instance="standby"}', values: 1x60}
      - {series: 'millrace_pending_files{job="millrace",instance="active"}', values: 3x60}
      - {series: 'millrace_parsers{job="millrace",instance="active",state="live"}', values: 2x60}
      - {series: 'millrace_parsers{job="millrace",instance="active",state="refused"}', values: 0x60}
      - {series: 'millrace_rows{job="millrace",instance="active",outcome="rejected"}', values: 7x60}
      - {series: 'millrace_listings_total{job="millrace",instance="lister"}', values: 0+2x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 50m, exp_samples: []}

  - name: a standby that does not take over
    interval: 1m
    input_series:
      - {series: 'up{job="millrace",instance="standby"}', values: 1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="MillraceNoWriter"}', value: 1}

  - name: a writer on its own, with trouble of every kind
    interval: 1m
    input_series:
      - {series: 'up{job="millrace",instance="w"}', values: 1x60}
      - {series: 'up{job="millrace",instance="p"}', values: 0x60}
      - {series: 'millrace_pending_files{job="millrace",instance="w"}', values: 3x60}
      - {series: 'millrace_parsers{job="millrace",instance="w",state="live"}', values: 0x60}
      - {series: 'millrace_broker_connected{job="millrace",instance="w"}', values: 0x60}
      - {series: 'millrace_oldest_pending_age_seconds{job="millrace",instance="w"}', values: 0+60x60}
      - {series: 'millrace_last_commit_timestamp_seconds{job="millrace",instance="w"}', values: -100000x60}
      - {series: 'millrace_files{job="millrace",instance="w",state="failed"}', values: 1x60}
      - {series: 'millrace_files{job="millrace",instance="w",state="held"}', values: 1x60}
      - {series: 'millrace_rows{job="millrace",instance="w",outcome="rejected"}', values: 0+1x60}
      - {series: 'millrace_listing_errors_total{job="millrace",instance="w"}', values: 0+1x60}
      - {series: 'millrace_refusals_total{job="millrace",instance="w"}', values: 0+30x60}
      - {series: 'millrace_file_retries_total{job="millrace",instance="w"}', values: 0+1x60}
      - {series: 'millrace_malformed_messages_total{job="millrace",instance="w",role="writer"}', values: 0+1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="MillraceNoLister"}', value: 1}
          - {labels: '{alertname="MillraceNoParsers"}', value: 1}
          - {labels: '{alertname="MillraceBrokerLost"}', value: 1}
          - {labels: '{alertname="MillraceNotReady"}', value: 1}
          - {labels: '{alertname="MillraceBacklogOld"}', value: 1}
          - {labels: '{alertname="MillraceNothingCommitted"}', value: 1}
          - {labels: '{alertname="MillraceFilesFailed"}', value: 1}
          - {labels: '{alertname="MillraceFilesHeld"}', value: 1}
          - {labels: '{alertname="MillraceRowsRejected"}', value: 1}
          - {labels: '{alertname="MillraceListingFails"}', value: 1}
          - {labels: '{alertname="MillraceReplicaRefused"}', value: 1}
          - {labels: '{alertname="MillraceRetrying"}', value: 1}
          - {labels: '{alertname="MillraceMalformedMessages"}', value: 1}
