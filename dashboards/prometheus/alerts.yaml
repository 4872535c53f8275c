# `critical` means that callers are being refused now, and `warning` that it can wait for the morning.
# After an edit, run: promtool test rules alerts.test.yaml
groups:
  - name: toolward-gateway
    rules:
      # A gateway is known by the job's name, by the label of the shipped pods, or by a metric of its own.
      - alert: ToolwardDown
        expr: absent(up{job="toolward"} == 1 or up{app_kubernetes_io_name="toolward"} == 1 or toolward_build_info)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No replica of the gateway can be scraped.
          action: Read the gateway's log. If it stops at the start, `toolward check` names the file and the line.

      - alert: ToolwardReplicaDown
        expr: >-
          up{job="toolward"} == 0 or up{app_kubernetes_io_name="toolward"} == 0
          or (up == 0 and on (job, instance) last_over_time(toolward_build_info[1h]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} can't be scraped."
          action: Read that replica's log and start it again. The others serve its sessions meanwhile.

      - alert: ToolwardAuditFailing
        expr: increase(toolward_audit_failures_total[2m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} can't write its audit log, so it refuses every request."
          action: Free space in `audit.dir`, or mend its permissions. Don't restart it, since records wait in its memory.

      - alert: ToolwardStoreFailing
        expr: increase(toolward_store_failures_total[2m]) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} can't use its store, so it refuses what depends on that."
          action: Check Redis, or the disk under `state_dir`. The log has the cause, such as a Redis that evicts or a wrong secret. Once that is mended, the gateway recovers by itself.

      - alert: ToolwardReloadFailing
        expr: toolward_reload_failing == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} refused its new files and serves the old ones. It would not start again."
          action: Run `toolward check` on its files, and mend or revert the edit before anything restarts it.

      - alert: ToolwardSignInFailing
        expr: |
          sum by (instance) (increase(toolward_sign_ins_total{result="error"}[10m])) > 0
          unless sum by (instance) (increase(toolward_sign_ins_total{result="ok", step=~"browser|token"}[10m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Nobody can sign in or refresh a token at {{ $labels.instance }}."
          action: Run `toolward check --online`. The identity provider may be down, or the gateway's client secret may have expired.

      - alert: ToolwardRefreshFailing
        expr: |
          sum by (upstream) (increase(toolward_account_events_total{event="refresh_failed"}[10m])) > 0
          unless sum by (upstream) (increase(toolward_account_events_total{event="refreshed"}[10m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "No user's token for {{ $labels.upstream }} can be refreshed."
          action: Read the log for the cause. The upstream's authorization server may be down, or the secret in its `oauth` may have expired.

      - alert: ToolwardTracesLost
        expr: increase(toolward_trace_failures_total[5m]) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The collector takes no traces from {{ $labels.instance }}. Calls are not affected."
          action: Check the collector, and `telemetry.otlp` and its headers. The log says what it answered.

  - name: toolward-policy
    rules:
      - alert: ToolwardManyRefusals
        expr: >-
          sum(rate(toolward_requests_total{decision="deny"}[5m])) > 0.1
          and sum(rate(toolward_requests_total{decision="deny"}[5m])) / sum(rate(toolward_requests_total[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than a quarter of requests are denied.
          action: See who and by which rule with `toolward audit tail --decision deny`. Suspect the latest edit of the policy.

      - alert: ToolwardSignInsFailing
        expr: sum(rate(toolward_requests_total{decision="unauthenticated"}[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Requests keep coming with no valid credential.
          action: Look at `ip` in `toolward audit tail --decision unauthenticated --json`. One address is an expired key or a guesser, and many are the issuer.

      - alert: ToolwardLimitHit
        expr: sum by (limit) (rate(toolward_limit_hits_total[5m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The limit {{ $labels.limit }} keeps refusing requests."
          action: Find the caller with `toolward audit tail --decision limited`. Stop an agent that loops, or raise the limit.

      - alert: ToolwardCheckFailing
        expr: sum by (check) (rate(toolward_checks_total{outcome="error"}[5m])) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "The service of the check {{ $labels.check }} gives no usable answer, so calls are refused or pass unchecked."
          action: The gateway's log has the cause. Start the service, mend its policy, or raise its `timeout`.

      - alert: ToolwardApprovalsWaiting
        expr: max(toolward_approvals_waiting) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Calls have been waiting for approval for ten minutes.
          action: Have an approver open the console, or run `toolward approvals list`, before they expire.

      - alert: ToolwardToolsDrifted
        expr: max by (upstream) (toolward_drifted_tools) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.upstream }} changed definitions that are pinned, so they are withheld."
          action: Read the differences with `toolward pin`, and run `toolward pin --accept` only if they are expected.

  - name: toolward-upstreams
    rules:
      - alert: ToolwardUpstreamDown
        expr: min by (upstream) (toolward_upstream_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.upstream }} can't be reached."
          action: "`toolward check --online` gives the cause. The gateway connects again by itself."

      - alert: ToolwardUpstreamFailing
        expr: >-
          sum by (upstream) (rate(toolward_errors_total{upstream!="", category=~"UPSTREAM_ERROR|DEPENDENCY_UNAVAILABLE"}[5m]))
          / sum by (upstream) (rate(toolward_requests_total[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "More than a quarter of the requests for {{ $labels.upstream }} fail."
          action: Find the tool in the console, by its errors. If one is to blame, disable it there until it is mended.

      - alert: ToolwardUpstreamSlow
        expr: histogram_quantile(0.95, sum by (upstream, le) (rate(toolward_upstream_duration_seconds_bucket[5m]))) > 10
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "One request in twenty takes {{ $labels.upstream }} more than 10 s."
          action: Find the tool under "p95 by tool" on the dashboard. If it is slow by nature, leave that upstream out of this rule.
