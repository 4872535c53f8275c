# Each case names every alert that fires at a moment; with no `exp_samples`, none may.
rule_files: [alerts.yaml]

tests:
  - name: ordinary traffic, with a few refusals and errors, fires nothing
    interval: 1m
    input_series:
      - &up { series: 'up{job="toolward", instance="a"}', values: 1x40 }
      - { series: 'toolward_requests_total{upstream="orders", decision="allow"}', values: 0+600x40 }
      - { series: 'toolward_requests_total{upstream="orders", decision="deny"}', values: 0+30x40 }
      - { series: 'toolward_requests_total{decision="unauthenticated"}', values: 0+5x40 }
      - { series: 'toolward_errors_total{upstream="orders", category="UPSTREAM_ERROR"}', values: 0+30x40 }
      - { series: 'toolward_limit_hits_total{limit="per-caller"}', values: 0+1x40 }
      - { series: 'toolward_upstream_up{upstream="orders"}', values: 1x40 }
      - { series: 'toolward_audit_failures_total', values: 3x40 }
    promql_expr_test:
      - expr: &firing count without (alertstate, severity, job) (ALERTS{alertstate="firing"})
        eval_time: 30m

  - name: losing every replica is told at once
    interval: 1m
    input_series:
      - { series: 'up{job="toolward", instance="a"}', values: 1x4 0x9 }
    promql_expr_test:
      - { expr: *firing, eval_time: 5m }
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="ToolwardDown"}', value: 1 }

  - name: losing one replica is told after the time of a restart
    interval: 1m
    input_series:
      - { series: 'up{job="toolward", instance="a"}', values: 0x9 }
      - { series: 'up{job="toolward", instance="b"}', values: 1x9 }
    promql_expr_test:
      - { expr: *firing, eval_time: 4m }
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="ToolwardReplicaDown", instance="a"}', value: 1 }

  - name: pods that are scraped by their annotations are watched too
    interval: 1m
    input_series:
      - { series: 'up{job="kubernetes-pods", app_kubernetes_io_name="toolward", instance="a"}', values: 1x9 stale }
      - { series: 'up{job="kubernetes-pods", app_kubernetes_io_name="other", instance="b"}', values: 0x9 1x9 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m }
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - { labels: '{alertname="ToolwardDown"}', value: 1 }

  - name: a job of any name is known by the gateway's own metric
    interval: 1m
    input_series:
      - { series: 'up{job="pods", instance="a"}', values: 1x4 0x15 }
      - { series: 'toolward_build_info{job="pods", instance="a"}', values: 1x4 stale }
      - { series: 'up{job="pods", instance="b"}', values: 1x20 }
      - { series: 'toolward_build_info{job="pods", instance="b"}', values: 1x20 }
      - { series: 'up{job="pods", instance="other"}', values: 0x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m }
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="ToolwardReplicaDown", instance="a"}', value: 1 }

  - name: the first failure of the audit log is told
    interval: 1m
    input_series:
      - *up
      - { series: 'toolward_audit_failures_total{instance="a"}', values: 0x4 1x9 }
    promql_expr_test:
      - { expr: *firing, eval_time: 4m }
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="ToolwardAuditFailing", instance="a"}', value: 1 }

  - name: a store that fails once is not told, and one that goes on failing is
    interval: 1m
    input_series:
      - *up
      - { series: 'toolward_store_failures_total{instance="a"}', values: 0 1x9 2+9x9 }
    promql_expr_test:
      - { expr: *firing, eval_time: 4m }
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="ToolwardStoreFailing", instance="a"}', value: 1 }

  - name: a refused reload is told for as long as the files are broken
    interval: 1m
    input_series:
      - *up
      - { series: 'toolward_reload_failing{instance="a"}', values: 1x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 4m }
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="ToolwardReloadFailing", instance="a"}', value: 1 }

  - name: failed sign-ins are told, unless others succeed
    interval: 1m
    input_series:
      - *up
      - { series: 'toolward_sign_ins_total{instance="a", step="token", result="error"}', values: 0+2x40 }
      - { series: 'toolward_sign_ins_total{instance="a", step="token", result="ok"}', values: 0+5x10 50x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 18m }
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="ToolwardSignInFailing", instance="a"}', value: 1 }

  - name: refreshes that all fail are told, and some that fail are not
    interval: 1m
    input_series:
      - *up
      - { series: 'toolward_account_events_total{upstream="linear", event="refresh_failed"}', values: 0+2x40 }
      - { series: 'toolward_account_events_total{upstream="linear", event="refreshed"}', values: 0+5x10 50x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 18m }
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="ToolwardRefreshFailing", upstream="linear"}', value: 1 }

  - name: a collector that stays away is told
    interval: 1m
    input_series:
      - *up
      - { series: 'toolward_trace_failures_total{instance="a"}', values: 0+12x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="ToolwardTracesLost", instance="a"}', value: 1 }

  - name: many denials are told, but not the few of a quiet night
    interval: 1m
    input_series:
      - *up
      - { series: 'toolward_requests_total{decision="deny"}', values: 0+1x19 20+60x20 }
      - { series: 'toolward_requests_total{decision="allow"}', values: 0+1x19 20+60x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 19m }
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="ToolwardManyRefusals"}', value: 1 }

  - name: failing sign-ins are told
    interval: 1m
    input_series:
      - *up
      - { series: 'toolward_requests_total{decision="unauthenticated"}', values: 0+20x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="ToolwardSignInsFailing"}', value: 1 }

  - name: a limit that keeps refusing is named
    interval: 1m
    input_series:
      - *up
      - { series: 'toolward_limit_hits_total{limit="refunds"}', values: 0+60x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="ToolwardLimitHit", limit="refunds"}', value: 1 }

  - name: approvals that wait are told once, though every replica counts them
    interval: 1m
    input_series:
      - *up
      - { series: 'toolward_approvals_waiting{instance="a"}', values: 2x20 }
      - { series: 'toolward_approvals_waiting{instance="b"}', values: 2x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m }
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="ToolwardApprovalsWaiting"}', value: 1 }

  - name: an upstream with drifted tools is named
    interval: 1m
    input_series:
      - *up
      - { series: 'toolward_drifted_tools{upstream="orders"}', values: 2x9 }
      - { series: 'toolward_drifted_tools{upstream="kb"}', values: 0x9 }
    promql_expr_test:
      - { expr: *firing, eval_time: 4m }
      - expr: *firing
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="ToolwardToolsDrifted", upstream="orders"}', value: 1 }

  - name: an upstream that one replica can't reach is named
    interval: 1m
    input_series:
      - *up
      - { series: 'toolward_upstream_up{upstream="orders", instance="a"}', values: 0x9 }
      - { series: 'toolward_upstream_up{upstream="orders", instance="b"}', values: 1x9 }
    promql_expr_test:
      - { expr: *firing, eval_time: 1m }
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - { labels: '{alertname="ToolwardUpstreamDown", upstream="orders"}', value: 1 }

  - name: an upstream's errors count against it, and the policy's refusals don't
    interval: 1m
    input_series:
      - *up
      - { series: 'toolward_requests_total{upstream="orders"}', values: 0+60x20 }
      - { series: 'toolward_errors_total{upstream="orders", category="UPSTREAM_ERROR"}', values: 0+30x20 }
      - { series: 'toolward_requests_total{upstream="kb"}', values: 0+60x20 }
      - { series: 'toolward_errors_total{upstream="kb", category="INVALID_ARGUMENT"}', values: 0+30x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m }
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="ToolwardUpstreamFailing", upstream="orders"}', value: 1 }

  - name: a slow upstream is named
    interval: 1m
    input_series:
      - *up
      - { series: 'toolward_upstream_duration_seconds_bucket{upstream="orders", le="10"}', values: 0+80x30 }
      - { series: 'toolward_upstream_duration_seconds_bucket{upstream="orders", le="30"}', values: 0+100x30 }
      - { series: 'toolward_upstream_duration_seconds_bucket{upstream="orders", le="+Inf"}', values: 0+100x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="ToolwardUpstreamSlow", upstream="orders"}', value: 1 }

  - name: a check whose service fails is named, and one that only refuses is not
    interval: 1m
    input_series:
      - *up
      - { series: 'toolward_checks_total{check="dlp", outcome="error"}', values: 0+6x20 }
      - { series: 'toolward_checks_total{check="opa", outcome="deny"}', values: 0+6x20 }
      - { series: 'toolward_checks_total{check="opa", outcome="error"}', values: 0x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 9m }
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="ToolwardCheckFailing", check="dlp"}', value: 1 }
