# Run with: promtool test rules alerts_test.yml
#
# Each case has a sample a minute. The series named "bad" has the fault, and most of
# the others come near it. No alert fires before it is due, or once the fault is over.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: ShopcacheHitRateFalling
    interval: 1m
    input_series:
      - {series: 'shopcache_cache_reads_total{job="shop",instance="a",name="bad",result="local_hit"}', values: 0+990x120 119680+880x20 138270+990x20}
      - {series: 'shopcache_cache_reads_total{job="shop",instance="a",name="bad",result="miss"}', values: 0+10x120 1320+120x20 3730+10x20}
      - {series: 'shopcache_cache_reads_total{job="shop",instance="a",name="steady",result="local_hit"}', values: 0+880x160}
      - {series: 'shopcache_cache_reads_total{job="shop",instance="a",name="steady",result="miss"}', values: 0+120x160}
      - {series: 'shopcache_cache_reads_total{job="shop",instance="a",name="idle",result="local_hit"}', values: 0+10x160}
      - {series: 'shopcache_cache_reads_total{job="shop",instance="a",name="idle",result="miss"}', values: 0x120 2+2x40}
    promql_expr_test:
      - {eval_time: 120m, expr: &firing 'ALERTS{alertstate="firing"}', exp_samples: []}
      - eval_time: 135m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheHitRateFalling",alertstate="firing",severity="warning",job="shop",name="bad"}'
            value: 1
      - {eval_time: 155m, expr: *firing, exp_samples: []}

  - name: ShopcacheHitRateLow
    interval: 1m
    input_series:
      - {series: 'shopcache_cache_reads_total{job="shop",instance="a",name="bad",result="local_hit"}', values: 0+700x30 22000+1000x30}
      - {series: 'shopcache_cache_reads_total{job="shop",instance="a",name="bad",result="miss"}', values: 0+300x30 9000x30}
      - {series: 'shopcache_cache_reads_total{job="shop",instance="a",name="good",result="local_hit"}', values: 0+850x60}
      - {series: 'shopcache_cache_reads_total{job="shop",instance="a",name="good",result="miss"}', values: 0+150x60}
      - {series: 'shopcache_cache_reads_total{job="shop",instance="a",name="idle",result="local_hit"}', values: 0x60}
      - {series: 'shopcache_cache_reads_total{job="shop",instance="a",name="idle",result="miss"}', values: 0+5x60}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: []}
      - eval_time: 25m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheHitRateLow",alertstate="firing",severity="warning",job="shop",name="bad"}'
            value: 1
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: ShopcacheLoadsFailing
    interval: 1m
    input_series:
      - {series: 'shopcache_cache_loads_total{job="shop",instance="a",name="bad"}', values: 0+100x60}
      - {series: 'shopcache_cache_load_errors_total{job="shop",instance="a",name="bad"}', values: 0x9 10+10x20 210x30}
      - {series: 'shopcache_cache_loads_total{job="shop",instance="a",name="good"}', values: 0+100x60}
      - {series: 'shopcache_cache_load_errors_total{job="shop",instance="a",name="good"}', values: 0+1x60}
    promql_expr_test:
      - {eval_time: 12m, expr: *firing, exp_samples: []}
      - eval_time: 25m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheLoadsFailing",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: ShopcacheLoadsSlow
    interval: 1m
    input_series:
      - {series: 'shopcache_cache_load_duration_seconds_bucket{job="shop",instance="a",name="bad",le="1"}', values: 0+100x9 950+50x20 2050+100x30}
      - {series: 'shopcache_cache_load_duration_seconds_bucket{job="shop",instance="a",name="bad",le="2.5"}', values: 0+100x61}
      - {series: 'shopcache_cache_load_duration_seconds_bucket{job="shop",instance="a",name="bad",le="+Inf"}', values: 0+100x61}
      - {series: 'shopcache_cache_load_duration_seconds_bucket{job="shop",instance="a",name="good",le="1"}', values: 0+995x60}
      - {series: 'shopcache_cache_load_duration_seconds_bucket{job="shop",instance="a",name="good",le="2.5"}', values: 0+1000x60}
      - {series: 'shopcache_cache_load_duration_seconds_bucket{job="shop",instance="a",name="good",le="+Inf"}', values: 0+1000x60}
    promql_expr_test:
      - {eval_time: 12m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheLoadsSlow",alertstate="firing",severity="warning",job="shop",name="bad"}'
            value: 1
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: ShopcacheSourceResting
    interval: 1m
    input_series:
      - {series: 'shopcache_cache_source_resting{job="shop",instance="a",name="bad"}', values: 0x9 1x20 0x30}
      - {series: 'shopcache_cache_source_resting{job="shop",instance="a",name="blip"}', values: 0x9 1 0x50}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheSourceResting",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: ShopcacheSourceOverloaded
    interval: 1m
    input_series:
      - {series: 'shopcache_cache_overloads_total{job="shop",instance="a",name="bad"}', values: 0x9 1x50}
      - {series: 'shopcache_cache_overloads_total{job="shop",instance="a",name="restarted"}', values: 7x9 0x50}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheSourceOverloaded",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 30m, expr: *firing, exp_samples: []}

  - name: ShopcacheFleetBudgetShort
    interval: 1m
    input_series:
      - {series: 'shopcache_cache_fleet_waiting{job="shop",instance="a",name="bad"}', values: 0x9 8x20 0x30}
      - {series: 'shopcache_cache_fleet_waiting{job="shop",instance="a",name="blip"}', values: 0x9 8 0x50}
    promql_expr_test:
      - {eval_time: 12m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheFleetBudgetShort",alertstate="firing",severity="warning",job="shop",name="bad"}'
            value: 1
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: ShopcacheOversizedValues
    interval: 1m
    input_series:
      - {series: 'shopcache_cache_oversized_values_total{job="shop",instance="a",name="bad"}', values: 0x9 1x50}
      - {series: 'shopcache_cache_oversized_values_total{job="shop",instance="a",name="restarted"}', values: 7x9 0x50}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheOversizedValues",alertstate="firing",severity="warning",job="shop",name="bad"}'
            value: 1
      - {eval_time: 30m, expr: *firing, exp_samples: []}

  - name: ShopcacheMemoryOnlyValues
    interval: 1m
    input_series:
      - {series: 'shopcache_cache_memory_only_values_total{job="shop",instance="a",name="bad"}', values: 0x9 1x50}
      - {series: 'shopcache_cache_memory_only_values_total{job="shop",instance="a",name="restarted"}', values: 7x9 0x50}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheMemoryOnlyValues",alertstate="firing",severity="warning",job="shop",name="bad"}'
            value: 1
      - {eval_time: 30m, expr: *firing, exp_samples: []}

  - name: ShopcacheEntriesDiffer
    interval: 1m
    input_series:
      - {series: 'shopcache_cache_differences_total{job="shop",instance="a",name="bad"}', values: 0x9 1x50}
      - {series: 'shopcache_cache_differences_total{job="shop",instance="a",name="restarted"}', values: 7x9 0x50}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheEntriesDiffer",alertstate="firing",severity="warning",job="shop",name="bad"}'
            value: 1
      - {eval_time: 75m, expr: *firing, exp_samples: []}

  - name: ShopcacheWrongHits
    interval: 1m
    input_series:
      - {series: 'shopcache_cache_wrong_hits_total{job="shop",instance="a",name="bad"}', values: 0x14 1x45}
      - {series: 'shopcache_cache_wrong_hits_total{job="shop",instance="a",name="old"}', values: 3x60}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheWrongHits",alertstate="firing",severity="warning",job="shop",name="bad"}'
            value: 1
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: ShopcacheInvalidationsPending
    interval: 1m
    input_series:
      - {series: 'shopcache_cache_pending_invalidations{job="shop",instance="a",name="bad"}', values: 0x9 3x30 0x20}
      - {series: 'shopcache_cache_pending_invalidations{job="shop",instance="a",name="blip"}', values: 0x9 3 0x50}
      - {series: 'shopcache_cache_pending_clear{job="shop",instance="a",name="bad"}', values: 0x60}
      - {series: 'shopcache_cache_pending_clear{job="shop",instance="a",name="blip"}', values: 0x60}
      - {series: 'shopcache_cache_pending_invalidations{job="shop",instance="a",name="clear"}', values: 0x60}
      - {series: 'shopcache_cache_pending_clear{job="shop",instance="a",name="clear"}', values: 0x9 1x30 0x20}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheInvalidationsPending",alertstate="firing",severity="critical",job="shop",instance="a",name="bad"}'
            value: 1
          - labels: 'ALERTS{alertname="ShopcacheInvalidationsPending",alertstate="firing",severity="critical",job="shop",instance="a",name="clear"}'
            value: 1
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: ShopcacheOutboxBehind
    interval: 1m
    input_series:
      - {series: 'shopcache_outbox_lag_seconds{job="shop",instance="a",name="bad"}', values: 0x9 60+60x30 0x20}
      - {series: 'shopcache_outbox_lag_seconds{job="shop",instance="a",name="blip"}', values: 0x9 60 0x50}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheOutboxBehind",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: ShopcacheRegionBehind
    interval: 1m
    input_series:
      - {series: 'shopcache_cache_region_lag_seconds{job="shop",instance="a",name="bad"}', values: 0x9 60x20 0x30}
      - {series: 'shopcache_cache_region_lag_seconds{job="shop",instance="a",name="blip"}', values: 0x9 60 0x50}
      - {series: 'shopcache_cache_region_lag_seconds{job="shop",instance="a",name="good"}', values: 2x60}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheRegionBehind",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: ShopcacheBreakerOpen
    interval: 1m
    input_series:
      - {series: 'shopcache_cache_open_breakers{job="shop",instance="a",name="bad"}', values: 0x9 1x30 0x20}
      - {series: 'shopcache_cache_open_breakers{job="shop",instance="a",name="blip"}', values: 0x9 1 0x50}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheBreakerOpen",alertstate="firing",severity="critical",job="shop",instance="a",name="bad"}'
            value: 1
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: ShopcacheSubscriptionLost
    interval: 1m
    input_series:
      - {series: 'shopcache_cache_subscribed{job="shop",instance="a",name="bad"}', values: 1x9 0x30 1x20}
      - {series: 'shopcache_cache_subscribed{job="shop",instance="a",name="blip"}', values: 1x9 0 1x50}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheSubscriptionLost",alertstate="firing",severity="warning",job="shop",instance="a",name="bad"}'
            value: 1
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: ShopcacheFollowerBehind
    interval: 1m
    input_series:
      - {series: 'shopcache_follow_lag_seconds{job="shop",instance="a",name="bad"}', values: 0x9 60x20 0x30}
      - {series: 'shopcache_follow_lag_seconds{job="shop",instance="a",name="blip"}', values: 0x9 60 0x50}
      - {series: 'shopcache_follow_lag_seconds{job="shop",instance="a",name="good"}', values: 2x60}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheFollowerBehind",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: ShopcacheFollowerIdle
    interval: 1m
    input_series:
      - {series: 'shopcache_follow_working{job="shop",instance="a",name="bad"}', values: 1x9 0x20 1x30}
      - {series: 'shopcache_follow_working{job="shop",instance="a",name="good"}', values: 1x9 0x50}
      - {series: 'shopcache_follow_working{job="shop",instance="b",name="good"}', values: 0x9 1x50}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheFollowerIdle",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: ShopcacheFollowerMisconfigured
    interval: 1m
    input_series:
      - {series: 'shopcache_follow_misconfigured{job="shop",instance="a",name="bad"}', values: 0x9 1x20 0x30}
      - {series: 'shopcache_follow_misconfigured{job="shop",instance="a",name="blip"}', values: 0x9 1 0x50}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheFollowerMisconfigured",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: ShopcacheFollowerHoldsWAL
    interval: 1m
    input_series:
      - {series: 'shopcache_follow_retained_bytes{job="shop",instance="a",name="bad"}', values: 0x9 2000000000x20 0x30}
      - {series: 'shopcache_follow_retained_bytes{job="shop",instance="a",name="blip"}', values: 0x9 2000000000 0x50}
      - {series: 'shopcache_follow_retained_bytes{job="shop",instance="a",name="good"}', values: 50000000x60}
    promql_expr_test:
      - {eval_time: 12m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheFollowerHoldsWAL",alertstate="firing",severity="warning",job="shop",name="bad"}'
            value: 1
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: ShopcacheFilterNotReady
    interval: 1m
    input_series:
      - {series: 'shopcache_bloom_ready{job="shop",instance="a",name="bad"}', values: 1x9 0x30 1x20}
      - {series: 'shopcache_bloom_ready{job="shop",instance="a",name="blip"}', values: 1x9 0 1x50}
    promql_expr_test:
      - {eval_time: 19m, expr: *firing, exp_samples: []}
      - eval_time: 25m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheFilterNotReady",alertstate="firing",severity="warning",job="shop",instance="a",name="bad"}'
            value: 1
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: ShopcacheFilterOverCapacity
    interval: 1m
    input_series:
      - {series: 'shopcache_bloom_fill{job="shop",instance="a",name="bad"}', values: 0.52x9 0.62x30 0.52x20}
      - {series: 'shopcache_bloom_fill{job="shop",instance="a",name="blip"}', values: 0.52x9 0.62 0.52x50}
    promql_expr_test:
      - {eval_time: 19m, expr: *firing, exp_samples: []}
      - eval_time: 25m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheFilterOverCapacity",alertstate="firing",severity="warning",job="shop",name="bad"}'
            value: 1
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: ShopcacheFilterAddsPending
    interval: 1m
    input_series:
      - {series: 'shopcache_bloom_pending_adds{job="shop",instance="a",name="bad"}', values: 0x9 1x30 0x20}
      - {series: 'shopcache_bloom_pending_adds{job="shop",instance="a",name="blip"}', values: 0x9 1 0x50}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheFilterAddsPending",alertstate="firing",severity="critical",job="shop",instance="a",name="bad"}'
            value: 1
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: ShopcacheHotKeysNotShared
    interval: 1m
    input_series:
      - {series: 'shopcache_hotkey_shared{job="shop",instance="a",name="bad"}', values: 1x9 0x30 1x20}
      - {series: 'shopcache_hotkey_shared{job="shop",instance="a",name="blip"}', values: 1x9 0 1x50}
      - {series: 'shopcache_hotkey_redis_errors_total{job="shop",instance="a",name="bad"}', values: 0x9 120+120x30 3720x20}
      - {series: 'shopcache_hotkey_redis_errors_total{job="shop",instance="a",name="blip"}', values: 0x9 1x50}
      - {series: 'shopcache_hotkey_shared{job="shop",instance="a",name="no-client"}', values: 0x60}
      - {series: 'shopcache_hotkey_redis_errors_total{job="shop",instance="a",name="no-client"}', values: 0x60}
    promql_expr_test:
      - {eval_time: 19m, expr: *firing, exp_samples: []}
      - eval_time: 25m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheHotKeysNotShared",alertstate="firing",severity="warning",job="shop",instance="a",name="bad"}'
            value: 1
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: ShopcacheLocksLost
    interval: 1m
    input_series:
      - {series: 'shopcache_lock_lost_total{job="shop",instance="a",name="bad"}', values: 0x9 1x50}
      - {series: 'shopcache_lock_lost_total{job="shop",instance="a",name="restarted"}', values: 7x9 0x50}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheLocksLost",alertstate="firing",severity="warning",job="shop",name="bad"}'
            value: 1
      - {eval_time: 30m, expr: *firing, exp_samples: []}

  - name: ShopcacheOrderOutcomesUnknown
    interval: 1m
    input_series:
      - {series: 'shopcache_stock_orders_total{job="shop",instance="a",name="bad",outcome="unknown"}', values: 0x9 1x50}
      - {series: 'shopcache_stock_orders_total{job="shop",instance="a",name="restarted",outcome="unknown"}', values: 7x9 0x50}
      - {series: 'shopcache_stock_orders_total{job="shop",instance="a",name="sold-out",outcome="refused"}', values: 0+900x60}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheOrderOutcomesUnknown",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 30m, expr: *firing, exp_samples: []}

  - name: ShopcacheOrdersFailing
    interval: 1m
    input_series:
      - {series: 'shopcache_stock_orders_total{job="shop",instance="a",name="bad",outcome="accepted"}', values: 0+100x60}
      - {series: 'shopcache_stock_orders_total{job="shop",instance="a",name="bad",outcome="failed"}', values: 0x9 10+10x20 210x30}
      - {series: 'shopcache_stock_orders_total{job="shop",instance="a",name="sold-out",outcome="refused"}', values: 0+1000x60}
      - {series: 'shopcache_stock_orders_total{job="shop",instance="a",name="sold-out",outcome="failed"}', values: 0+1x60}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: []}
      - eval_time: 25m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheOrdersFailing",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: ShopcacheOrdersSlow
    interval: 1m
    input_series:
      - {series: 'shopcache_stock_order_duration_seconds_bucket{job="shop",instance="a",name="bad",le="0.25"}', values: 0+100x9 950+50x20 2050+100x30}
      - {series: 'shopcache_stock_order_duration_seconds_bucket{job="shop",instance="a",name="bad",le="0.5"}', values: 0+100x61}
      - {series: 'shopcache_stock_order_duration_seconds_bucket{job="shop",instance="a",name="bad",le="+Inf"}', values: 0+100x61}
      - {series: 'shopcache_stock_order_duration_seconds_bucket{job="shop",instance="a",name="good",le="0.25"}', values: 0+995x60}
      - {series: 'shopcache_stock_order_duration_seconds_bucket{job="shop",instance="a",name="good",le="0.5"}', values: 0+1000x60}
      - {series: 'shopcache_stock_order_duration_seconds_bucket{job="shop",instance="a",name="good",le="+Inf"}', values: 0+1000x60}
    promql_expr_test:
      - {eval_time: 12m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheOrdersSlow",alertstate="firing",severity="warning",job="shop",name="bad"}'
            value: 1
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: ShopcacheJournalBacklog
    interval: 1m
    input_series:
      - {series: 'shopcache_stock_backlog{job="shop",instance="a",name="bad"}', values: 0x9 20000x30 0x20}
      - {series: 'shopcache_stock_backlog{job="shop",instance="a",name="blip"}', values: 0x9 20000 0x50}
      - {series: 'shopcache_stock_backlog{job="shop",instance="a",name="shared"}', values: 6000x60}
      - {series: 'shopcache_stock_backlog{job="shop",instance="b",name="shared"}', values: 6000x60}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheJournalBacklog",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: ShopcacheJournalStalled
    interval: 1m
    input_series:
      - {series: 'shopcache_stock_backlog{job="shop",instance="a",name="bad"}', values: 0x9 3x30 0x20}
      - {series: 'shopcache_stock_backlog{job="shop",instance="a",name="blip"}', values: 0x9 3 0x50}
      - {series: 'shopcache_stock_events_total{job="shop",instance="a",name="bad",result="relayed"}', values: 5x60}
      - {series: 'shopcache_stock_events_total{job="shop",instance="a",name="blip",result="relayed"}', values: 5x60}
      - {series: 'shopcache_stock_backlog{job="shop",instance="a",name="moving"}', values: 3x60}
      - {series: 'shopcache_stock_events_total{job="shop",instance="a",name="moving",result="relayed"}', values: 0+50x60}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheJournalStalled",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: ShopcacheDeadLetters
    interval: 1m
    input_series:
      - {series: 'shopcache_stock_events_total{job="shop",instance="a",name="bad",result="dead_letter"}', values: 0x9 1x50}
      - {series: 'shopcache_stock_events_total{job="shop",instance="a",name="restarted",result="dead_letter"}', values: 7x9 0x50}
      - {series: 'shopcache_stock_events_total{job="shop",instance="a",name="good",result="relayed"}', values: 0+900x60}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheDeadLetters",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 75m, expr: *firing, exp_samples: []}

  - name: ShopcacheShardsLost
    interval: 1m
    input_series:
      - {series: 'shopcache_stock_lost_shards{job="shop",instance="a",name="bad"}', values: 0x9 1x30 0x20}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheShardsLost",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: ShopcacheStockDiffers
    interval: 1m
    input_series:
      - {series: 'shopcache_stock_differences{job="shop",instance="a",name="bad"}', values: 0x9 1x30 0x20}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheStockDiffers",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: ShopcacheLedgerBehind
    interval: 1m
    input_series:
      - {series: 'shopcache_ledger_lag{job="shop",instance="a",name="bad"}', values: 0x9 5000x20 0x30}
      - {series: 'shopcache_ledger_lag{job="shop",instance="a",name="blip"}', values: 0x9 5000 0x50}
      - {series: 'shopcache_ledger_lag{job="shop",instance="a",name="good"}', values: 500x60}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheLedgerBehind",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: ShopcacheLedgerDeadLetters
    interval: 1m
    input_series:
      - {series: 'shopcache_ledger_dead_letters{job="shop",instance="a",name="bad"}', values: 0x9 1x20 0x30}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheLedgerDeadLetters",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: ShopcacheLedgerDiffers
    interval: 1m
    input_series:
      - {series: 'shopcache_ledger_differences{job="shop",instance="a",name="bad"}', values: 0x9 1x20 0x30}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheLedgerDiffers",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: ShopcacheLimiterAlone
    interval: 1m
    input_series:
      - {series: 'shopcache_limiter_alone_total{job="shop",instance="a",name="bad"}', values: 0x9 9+9x20 189x30}
      - {series: 'shopcache_limiter_alone_total{job="shop",instance="a",name="blip"}', values: 0x11 5x48}
    promql_expr_test:
      - {eval_time: 12m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheLimiterAlone",alertstate="firing",severity="warning",job="shop",name="bad"}'
            value: 1
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: ShopcacheRoomFailing
    interval: 1m
    input_series:
      - {series: 'shopcache_room_asks_total{job="shop",instance="a",name="bad",answer="failed"}', values: 0x9 10+10x20 210x30}
      - {series: 'shopcache_room_asks_total{job="shop",instance="a",name="bad",answer="waited"}', values: 0+100x60}
      - {series: 'shopcache_room_asks_total{job="shop",instance="a",name="good",answer="failed"}', values: 0+1x60}
      - {series: 'shopcache_room_asks_total{job="shop",instance="a",name="good",answer="waited"}', values: 0+1000x60}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheRoomFailing",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: ShopcacheRoomFull
    interval: 1m
    input_series:
      - {series: 'shopcache_room_asks_total{job="shop",instance="a",name="bad",answer="full"}', values: 0x14 1x45}
      - {series: 'shopcache_room_asks_total{job="shop",instance="a",name="good",answer="waited"}', values: 0+9x60}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheRoomFull",alertstate="firing",severity="warning",job="shop",name="bad"}'
            value: 1
      - {eval_time: 55m, expr: *firing, exp_samples: []}

  - name: ShopcacheCartsUnsaved
    interval: 1m
    input_series:
      - {series: 'shopcache_cart_backlog{job="shop",instance="a",name="bad"}', values: 0x9 1x30 0x20}
      - {series: 'shopcache_cart_backlog{job="shop",instance="a",name="blip"}', values: 0x9 1 0x50}
      - {series: 'shopcache_cart_save_errors_total{job="shop",instance="a",name="bad"}', values: 0x9 9+9x30 279x20}
      - {series: 'shopcache_cart_save_errors_total{job="shop",instance="a",name="blip"}', values: 0x9 1x50}
      - {series: 'shopcache_cart_backlog{job="shop",instance="a",name="busy"}', values: 300x60}
      - {series: 'shopcache_cart_save_errors_total{job="shop",instance="a",name="busy"}', values: 0x60}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheCartsUnsaved",alertstate="firing",severity="critical",job="shop",name="bad"}'
            value: 1
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: ShopcacheCartBacklog
    interval: 1m
    input_series:
      - {series: 'shopcache_cart_backlog{job="shop",instance="a",name="bad"}', values: 300x9 20000x30 300x20}
      - {series: 'shopcache_cart_backlog{job="shop",instance="a",name="blip"}', values: 300x9 20000 300x50}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheCartBacklog",alertstate="firing",severity="warning",job="shop",name="bad"}'
            value: 1
      - {eval_time: 50m, expr: *firing, exp_samples: []}

  - name: ShopcacheWritesLost
    interval: 1m
    input_series:
      - {series: 'shopcache_cache_lost_writes_total{job="shop",instance="a",name="bad"}', values: 0x9 1x50}
      - {series: 'shopcache_bloom_lost_writes_total{job="shop",instance="a",name="bad"}', values: 0x9 1x50}
      - {series: 'shopcache_lock_lost_writes_total{job="shop",instance="a",name="bad"}', values: 0x9 1x50}
      - {series: 'shopcache_stock_lost_writes_total{job="shop",instance="a",name="bad"}', values: 0x9 1x50}
      - {series: 'shopcache_cart_lost_writes_total{job="shop",instance="a",name="bad"}', values: 0x9 1x50}
      - {series: 'shopcache_limiter_lost_writes_total{job="shop",instance="a",name="bad"}', values: 0x9 1x50}
      - {series: 'shopcache_stock_lost_writes_total{job="shop",instance="a",name="restarted"}', values: 7x9 0x50}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheWritesLost",alertstate="firing",severity="warning",job="shop",package="cache",name="bad"}'
            value: 1
          - labels: 'ALERTS{alertname="ShopcacheWritesLost",alertstate="firing",severity="warning",job="shop",package="bloom",name="bad"}'
            value: 1
          - labels: 'ALERTS{alertname="ShopcacheWritesLost",alertstate="firing",severity="warning",job="shop",package="lock",name="bad"}'
            value: 1
          - labels: 'ALERTS{alertname="ShopcacheWritesLost",alertstate="firing",severity="warning",job="shop",package="stock",name="bad"}'
            value: 1
          - labels: 'ALERTS{alertname="ShopcacheWritesLost",alertstate="firing",severity="warning",job="shop",package="cart",name="bad"}'
            value: 1
          - labels: 'ALERTS{alertname="ShopcacheWritesLost",alertstate="firing",severity="warning",job="shop",package="limiter",name="bad"}'
            value: 1
      - {eval_time: 30m, expr: *firing, exp_samples: []}

  - name: ShopcacheReplicaStalled
    interval: 1m
    input_series:
      - {series: 'shopcache_cache_replica_timeouts_total{job="shop",instance="a",name="bad"}', values: 0x9 9+9x20 189x30}
      - {series: 'shopcache_bloom_replica_timeouts_total{job="shop",instance="a",name="bad"}', values: 0x9 9+9x20 189x30}
      - {series: 'shopcache_lock_replica_timeouts_total{job="shop",instance="a",name="bad"}', values: 0x9 9+9x20 189x30}
      - {series: 'shopcache_stock_replica_timeouts_total{job="shop",instance="a",name="bad"}', values: 0x9 9+9x20 189x30}
      - {series: 'shopcache_cart_replica_timeouts_total{job="shop",instance="a",name="bad"}', values: 0x9 9+9x20 189x30}
      - {series: 'shopcache_limiter_replica_timeouts_total{job="shop",instance="a",name="bad"}', values: 0x9 9+9x20 189x30}
      - {series: 'shopcache_stock_replica_timeouts_total{job="shop",instance="a",name="blip"}', values: 0x11 5x48}
    promql_expr_test:
      - {eval_time: 12m, expr: *firing, exp_samples: []}
      - eval_time: 14m
        expr: *firing
        exp_samples:
          - labels: 'ALERTS{alertname="ShopcacheReplicaStalled",alertstate="firing",severity="critical",job="shop",package="cache",name="bad"}'
            value: 1
          - labels: 'ALERTS{alertname="ShopcacheReplicaStalled",alertstate="firing",severity="critical",job="shop",package="bloom",name="bad"}'
            value: 1
          - labels: 'ALERTS{alertname="ShopcacheReplicaStalled",alertstate="firing",severity="critical",job="shop",package="lock",name="bad"}'
            value: 1
          - labels: 'ALERTS{alertname="ShopcacheReplicaStalled",alertstate="firing",severity="critical",job="shop",package="stock",name="bad"}'
            value: 1
          - labels: 'ALERTS{alertname="ShopcacheReplicaStalled",alertstate="firing",severity="critical",job="shop",package="cart",name="bad"}'
            value: 1
          - labels: 'ALERTS{alertname="ShopcacheReplicaStalled",alertstate="firing",severity="critical",job="shop",package="limiter",name="bad"}'
            value: 1
      - {eval_time: 40m, expr: *firing, exp_samples: []}
