# docs/operations.md says what to do about each alert.
# Every replica reports every stream's gauges, hence the `max by`. The job's name must contain "indexerd".
# A rollup repeats the gaps of its streams, so the alerts on those leave it out.
groups:
  - name: indexerd
    rules:
      - alert: IndexerdDown
        expr: max by (namespace, job) (up{job=~".*indexerd.*"}) == 0 or absent(up{job=~".*indexerd.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No indexerd replica answers

      - alert: IndexerdStreamFailed
        # Each retry leaves the state for a moment.
        expr: max by (namespace, job, stream) (max_over_time(indexerd_stream_state{state="failed"}[2m])) == 1
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stream }} has an error that needs a person"

      - alert: IndexerdStreamStale
        expr: max by (namespace, job, stream) (indexerd_stream_stale) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stream }} has stopped advancing"

      - alert: IndexerdStreamUnhealthy
        expr: max by (namespace, job, stream, cause) (indexerd_stream_problem) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stream }} runs, but has the problem {{ $labels.cause }}"

      - alert: IndexerdStreamUnowned
        expr: min by (namespace, job, stream) (indexerd_stream_state{state="idle"}) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica runs {{ $labels.stream }}"

      - alert: IndexerdStreamRestarting
        expr: sum by (namespace, job, stream) (increase(indexerd_stream_restarts_total[10m])) >= 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} keeps restarting"

      - alert: IndexerdStreamFallingBehind
        # A backfill is far behind too, but gains on the chain.
        expr: |
          max by (namespace, job, stream) (indexerd_stream_lag_seconds) > 300
          and max by (namespace, job, stream) (deriv(indexerd_stream_lag_blocks[10m])) >= 0
          and max by (namespace, job, stream) (indexerd_stream_state{state="running"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} is behind the chain, and not gaining"

      - alert: IndexerdSinkFailing
        # A retry may leave the state for a moment.
        expr: max by (namespace, job, stream) (max_over_time(indexerd_stream_state{kind="sink", state="retrying"}[2m])) == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The sink {{ $labels.stream }} has failed to write for 15 minutes"

      - alert: IndexerdRecordsQuarantined
        expr: max by (namespace, job, stream) (delta(indexerd_stream_quarantined_records{kind!="projection"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} has records that it could not decode or store"

      - alert: IndexerdRecordsPending
        # A busy stream always has some that are pending, but not the same ones.
        expr: |
          max by (namespace, job, stream) (indexerd_stream_lowest_pending_height{kind!~"rollup|projection"})
          == max by (namespace, job, stream) (indexerd_stream_lowest_pending_height offset 1h)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} has waited an hour for a record at height {{ $value | printf \"%.0f\" }}"

      - alert: IndexerdTableIncomplete
        expr: max by (namespace, job, stream) (indexerd_stream_skipped_heights{kind!~"rollup|projection"} + indexerd_stream_untraced_keys) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} has skipped heights or untraced keys"

      - alert: IndexerdTableStandingStill
        expr: max by (namespace, job, stream) (indexerd_stream_standing_still) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} has taken no blocks for an hour, while its new table is built"

      - alert: IndexerdConfigRefused
        expr: max by (namespace, job) (indexerd_config_refused) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The last edit of the config was not applied

      - alert: IndexerdStreamPaused
        expr: max by (namespace, job, stream) (indexerd_stream_state{state="paused"}) == 1
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.stream }} has been paused for six hours"
