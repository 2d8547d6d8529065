# promtool test rules deploy/prometheus/alerts_test.yaml
rule_files: [alerts.yaml]

tests:
  - name: down only when the last replica is
    interval: 1m
    input_series:
      - {series: 'up{job="indexerd", instance="a"}', values: 0x20}
      - {series: 'up{job="indexerd", instance="b"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: IndexerdDown, eval_time: 9m}
      - alertname: IndexerdDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: indexerd, severity: critical}
            exp_annotations: {summary: No indexerd replica answers}

  - name: down when there is no target at all
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x5}
    alert_rule_test:
      - alertname: IndexerdDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No indexerd replica answers}

  - name: failed once for all replicas and across retries, but not after a cure
    interval: 1m
    input_series:
      - {series: 'indexerd_stream_state{state="failed", stream="bad", instance="a"}', values: 1 1 0 1 1 0}
      - {series: 'indexerd_stream_state{state="failed", stream="bad", instance="b"}', values: 1 1 0 1 1 0}
      - {series: 'indexerd_stream_state{state="failed", stream="cured", instance="a"}', values: 1 0x4}
    alert_rule_test:
      - alertname: IndexerdStreamFailed
        eval_time: 4m
        exp_alerts:
          - exp_labels: {stream: bad, severity: critical}
            exp_annotations: {summary: bad has an error that needs a person}

  - name: stale
    interval: 1m
    input_series:
      - {series: 'indexerd_stream_stale{stream="frozen"}', values: 1x5}
      - {series: 'indexerd_stream_stale{stream="quiet"}', values: 0x5}
    alert_rule_test:
      - alertname: IndexerdStreamStale
        eval_time: 3m
        exp_alerts:
          - exp_labels: {stream: frozen, severity: critical}
            exp_annotations: {summary: frozen has stopped advancing}

  - name: unowned, but not in a handover
    interval: 1m
    input_series:
      - {series: 'indexerd_stream_state{state="idle", stream="orphan"}', values: 1x5}
      - {series: 'indexerd_stream_state{state="idle", stream="moved"}', values: 0 0 0 1 0}
    alert_rule_test:
      - alertname: IndexerdStreamUnowned
        eval_time: 3m
        exp_alerts:
          - exp_labels: {stream: orphan, severity: critical}
            exp_annotations: {summary: No replica runs orphan}

  - name: restarting, but not after one outage
    interval: 1m
    input_series:
      - {series: 'indexerd_stream_restarts_total{stream="flaky"}', values: 0+2x20}
      - {series: 'indexerd_stream_restarts_total{stream="steady"}', values: 0x9 3x10}
    alert_rule_test:
      - alertname: IndexerdStreamRestarting
        eval_time: 16m
        exp_alerts:
          - exp_labels: {stream: flaky, severity: warning}
            exp_annotations: {summary: flaky keeps restarting}

  - name: falling behind, but not in a backfill or a pause
    interval: 1m
    input_series:
      - {series: 'indexerd_stream_lag_seconds{stream="slow"}', values: 400+30x30}
      - {series: 'indexerd_stream_lag_blocks{stream="slow"}', values: 100+10x30}
      - {series: 'indexerd_stream_state{state="running", stream="slow"}', values: 1x30}
      - {series: 'indexerd_stream_lag_seconds{stream="backfill"}', values: 400+60x30}
      - {series: 'indexerd_stream_lag_blocks{stream="backfill"}', values: 90000-1000x30}
      - {series: 'indexerd_stream_state{state="running", stream="backfill"}', values: 1x30}
      - {series: 'indexerd_stream_lag_seconds{stream="paused"}', values: 400+60x30}
      - {series: 'indexerd_stream_lag_blocks{stream="paused"}', values: 100+10x30}
      - {series: 'indexerd_stream_state{state="running", stream="paused"}', values: 0x30}
    alert_rule_test:
      - alertname: IndexerdStreamFallingBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {stream: slow, severity: warning}
            exp_annotations: {summary: "slow is behind the chain, and not gaining"}

  - name: quarantined, but only new records
    interval: 1m
    input_series:
      - {series: 'indexerd_stream_quarantined_records{stream="fresh"}', values: 0x9 1x10}
      - {series: 'indexerd_stream_quarantined_records{stream="known"}', values: 7x20}
      - {series: 'indexerd_stream_quarantined_records{stream="ledger", kind="projection"}', values: 0x9 1x10}
    alert_rule_test:
      - alertname: IndexerdRecordsQuarantined
        eval_time: 15m
        exp_alerts:
          - exp_labels: {stream: fresh, severity: warning}
            exp_annotations: {summary: fresh has records that it could not decode or store}

  - name: paused and forgotten
    interval: 1m
    input_series:
      - {series: 'indexerd_stream_state{state="paused", stream="old"}', values: 1x400}
    alert_rule_test:
      - {alertname: IndexerdStreamPaused, eval_time: 5h}
      - alertname: IndexerdStreamPaused
        eval_time: 6h10m
        exp_alerts:
          - exp_labels: {stream: old, severity: info}
            exp_annotations: {summary: old has been paused for six hours}

  - name: a problem that lasts
    interval: 1m
    input_series:
      - {series: 'indexerd_stream_problem{stream="empty", cause="no_rows"}', values: 1x10}
      - {series: 'indexerd_stream_problem{stream="slow", cause="silent_node"}', values: 0x5 1 1 0}
    alert_rule_test:
      - alertname: IndexerdStreamUnhealthy
        eval_time: 7m
        exp_alerts:
          - exp_labels: {stream: empty, cause: no_rows, severity: critical}
            exp_annotations: {summary: "empty runs, but has the problem no_rows"}

  - name: pending for an hour, but not for a rollup or for bodies that keep arriving
    interval: 1m
    input_series:
      - {series: 'indexerd_stream_lowest_pending_height{stream="stuck", kind="events"}', values: 7000000x70}
      - {series: 'indexerd_stream_lowest_pending_height{stream="sums", kind="rollup"}', values: 7000000x70}
      - {series: 'indexerd_stream_lowest_pending_height{stream="busy", kind="events"}', values: 1+5x70}
    alert_rule_test:
      - {alertname: IndexerdRecordsPending, eval_time: 50m}
      - alertname: IndexerdRecordsPending
        eval_time: 65m
        exp_alerts:
          - exp_labels: {stream: stuck, severity: warning}
            exp_annotations: {summary: stuck has waited an hour for a record at height 7000000}

  - name: incomplete, once for a stream and its rollups
    interval: 1m
    input_series:
      - {series: 'indexerd_stream_skipped_heights{stream="gap", kind="events"}', values: 20x20}
      - {series: 'indexerd_stream_untraced_keys{stream="gap", kind="events"}', values: 0x20}
      - {series: 'indexerd_stream_skipped_heights{stream="sums", kind="rollup"}', values: 20x20}
      - {series: 'indexerd_stream_untraced_keys{stream="sums", kind="rollup"}', values: 0x20}
      - {series: 'indexerd_stream_skipped_heights{stream="hashed", kind="state"}', values: 0x20}
      - {series: 'indexerd_stream_untraced_keys{stream="hashed", kind="state"}', values: 3x20}
    alert_rule_test:
      - alertname: IndexerdTableIncomplete
        eval_time: 16m
        exp_alerts:
          - exp_labels: {stream: gap, severity: warning}
            exp_annotations: {summary: gap has skipped heights or untraced keys}
          - exp_labels: {stream: hashed, severity: warning}
            exp_annotations: {summary: hashed has skipped heights or untraced keys}

  - name: standing still, and a refused config
    interval: 1m
    input_series:
      - {series: 'indexerd_stream_standing_still{stream="old"}', values: 1x70}
      - {series: 'indexerd_config_refused{instance="a"}', values: 1x70}
      - {series: 'indexerd_config_refused{instance="b"}', values: 0x70}
    alert_rule_test:
      - {alertname: IndexerdTableStandingStill, eval_time: 50m}
      - alertname: IndexerdTableStandingStill
        eval_time: 61m
        exp_alerts:
          - exp_labels: {stream: old, severity: warning}
            exp_annotations: {summary: "old has taken no blocks for an hour, while its new table is built"}
      - alertname: IndexerdConfigRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The last edit of the config was not applied}

  - name: a sink that cannot write
    interval: 1m
    input_series:
      - {series: 'indexerd_stream_state{stream="bus.down", kind="sink", state="retrying"}', values: 1x7 0 1x12}
      - {series: 'indexerd_stream_state{stream="bus.back", kind="sink", state="retrying"}', values: 1x5 0x15}
      - {series: 'indexerd_stream_state{stream="transfers", kind="events", state="retrying"}', values: 1x20}
    alert_rule_test:
      - {alertname: IndexerdSinkFailing, eval_time: 14m}
      - alertname: IndexerdSinkFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {stream: bus.down, severity: critical}
            exp_annotations: {summary: The sink bus.down has failed to write for 15 minutes}
