# Alerts for a job named "thenward" that scrapes /metrics with a viewer's token.
groups:
  - name: thenward
    rules:
      - alert: ThenwardDown
        expr: up{job="thenward"} == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "Thenward does not answer. Where it is the only PuppetDB, every compile fails." }
      - alert: ThenwardServerIsLost
        expr: thenward_servers{state="lost"} > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "A server has gone quiet, and the others are doing its work." }
      - alert: ThenwardTaskIsFailing
        expr: thenward_task_failing > 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "The background task {{ $labels.task }} keeps failing. The server's log has the cause." }
      - alert: ThenwardRecordIsUnreadable
        expr: thenward_metrics_unreadable > 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "The metrics about {{ $labels.group }} cannot be read. The server's log has the cause." }
      - alert: ThenwardCannotStore
        expr: increase(thenward_ingest_inputs_total{outcome="failed"}[5m]) > 0
        labels: { severity: critical }
        annotations: { summary: "Facts, catalogs or reports are not being stored. Run thenward doctor." }
      - alert: ThenwardIngestIsSlow
        expr: rate(thenward_ingest_seconds_total[10m]) / ignoring (outcome) rate(thenward_ingest_inputs_total{outcome="stored"}[10m]) > 1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Each command holds a compile up for over a second." }
      - alert: ThenwardHearsOfNoRuns
        expr: time() - thenward_last_run_timestamp_seconds > 2 * 3600
        labels: { severity: warning }
        annotations: { summary: "No node's run has come for two hours." }
      - alert: ThenwardNodesAreFailing
        expr: sum without (state) (thenward_nodes{state=~"failed|stale_catalog"}) / sum without (state) (thenward_nodes) > 0.1
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "Over a tenth of the nodes are failing." }
      - alert: ThenwardAgentsAreOffline
        expr: sum without (presence) (thenward_agents{presence="offline"}) / sum without (presence) (thenward_agents{presence!="unknown"}) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Over a tenth of the agents are offline." }
      - alert: ThenwardJobIsUnknown
        expr: increase(thenward_events_total{type="job.unknown"}[1h]) > 0
        labels: { severity: warning }
        annotations: { summary: "A job's outcome is unknown, and its execution waits for a person." }
      - alert: ThenwardExecutionIsParked
        expr: thenward_executions_parked > 0
        labels: { severity: warning }
        annotations: { summary: "An execution cannot go on, and is parked until a person resumes or cancels it." }
      - alert: ThenwardTriggerIsStopped
        expr: thenward_triggers{state="stopped"} > 0
        labels: { severity: warning }
        annotations: { summary: "A trigger has been stopped, and waits for a person." }
      - alert: ThenwardAutomationIsHeld
        expr: thenward_automation_paused + thenward_partition_suspected > 0
        for: 4h
        labels: { severity: warning }
        annotations: { summary: "Automation is paused, or a partition is suspected." }
      - alert: ThenwardCertificateExpires
        expr: thenward_expiry_timestamp_seconds - time() < 30 * 86400
        labels: { severity: warning }
        annotations: { summary: "Something of the kind {{ $labels.kind }} expires within 30 days, and will not renew itself." }
      - alert: ThenwardTokenExpires
        expr: thenward_token_expiry_timestamp_seconds - time() < 14 * 86400
        labels: { severity: warning }
        annotations: { summary: "A token that is in use expires within 14 days." }
      - alert: ThenwardHasNoBackup
        expr: time() - thenward_last_backup_timestamp_seconds > 2 * 86400
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "No backup has been made for two days." }
