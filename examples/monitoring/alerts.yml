# Prometheus alerts for shopcache. docs/operations.md says what to do about each.
groups:
  - name: shopcache-cache
    rules:
      - alert: ShopcacheHitRateFalling
        expr: |
          sum by (job, name) (rate(shopcache_cache_reads_total{result="miss"}[5m]))
            / sum by (job, name) (rate(shopcache_cache_reads_total[5m]))
          - sum by (job, name) (rate(shopcache_cache_reads_total{result="miss"}[6h]))
            / sum by (job, name) (rate(shopcache_cache_reads_total[6h])) > 0.05
          and sum by (job, name) (rate(shopcache_cache_reads_total[5m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Cache {{ $labels.name }} misses {{ $value | humanizePercentage }} more of its reads than over the last six hours.'
      - alert: ShopcacheHitRateLow
        expr: |
          sum by (job, name) (rate(shopcache_cache_reads_total{result="miss"}[5m]))
            / sum by (job, name) (rate(shopcache_cache_reads_total[5m])) > 0.2
          and sum by (job, name) (rate(shopcache_cache_reads_total[5m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'Cache {{ $labels.name }} misses {{ $value | humanizePercentage }} of its reads.'
      - alert: ShopcacheLoadsFailing
        expr: |
          sum by (job, name) (rate(shopcache_cache_load_errors_total[5m]))
            / sum by (job, name) (rate(shopcache_cache_loads_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value | humanizePercentage }} of the loads of cache {{ $labels.name }} fail.'
      - alert: ShopcacheLoadsSlow
        expr: histogram_quantile(0.99, sum by (job, name, le) (rate(shopcache_cache_load_duration_seconds_bucket[5m]))) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'One in a hundred loads of cache {{ $labels.name }} takes over {{ $value | humanizeDuration }}.'
      - alert: ShopcacheSourceResting
        expr: max by (job, name) (shopcache_cache_source_resting) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'The source of cache {{ $labels.name }} keeps failing, so misses are not being loaded.'
      - alert: ShopcacheSourceOverloaded
        expr: sum by (job, name) (increase(shopcache_cache_overloads_total[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: 'Cache {{ $labels.name }} turns reads away at MaxLoads or MaxFleetLoads.'
      - alert: ShopcacheFleetBudgetShort
        expr: sum by (job, name) (avg_over_time(shopcache_cache_fleet_waiting[2m])) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Loads of cache {{ $labels.name }} keep waiting for room under MaxFleetLoads.'
      - alert: ShopcacheOversizedValues
        expr: sum by (job, name) (increase(shopcache_cache_oversized_values_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: 'Cache {{ $labels.name }} loads values over MaxValueSize, and cannot cache them.'
      - alert: ShopcacheMemoryOnlyValues
        expr: sum by (job, name) (increase(shopcache_cache_memory_only_values_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: 'Cache {{ $labels.name }} loads values that its codec would change, so each instance loads them for itself.'
      - alert: ShopcacheEntriesDiffer
        expr: sum by (job, name) (increase(shopcache_cache_differences_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: 'Check found entries of cache {{ $labels.name }} that differ from the source.'
      - alert: ShopcacheWrongHits
        expr: sum by (job, name) (increase(shopcache_cache_wrong_hits_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: 'Cache {{ $labels.name }} has served values that differ from the source.'
      - alert: ShopcacheInvalidationsPending
        expr: shopcache_cache_pending_invalidations + shopcache_cache_pending_clear > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} cannot deliver invalidations of cache {{ $labels.name }}, so others may serve old values.'
      - alert: ShopcacheOutboxBehind
        expr: max by (job, name) (shopcache_outbox_lag_seconds) > 30
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'Outbox {{ $labels.name }} holds committed invalidations, so instances may serve old values.'
      - alert: ShopcacheRegionBehind
        expr: max by (job, name) (shopcache_cache_region_lag_seconds) > 30
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'Invalidations of cache {{ $labels.name }} are not reaching another region, which may serve old values.'
      - alert: ShopcacheBreakerOpen
        expr: shopcache_cache_open_breakers > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'Cache {{ $labels.name }} on {{ $labels.instance }} is skipping a Redis primary.'
      - alert: ShopcacheSubscriptionLost
        expr: shopcache_cache_subscribed == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: 'Cache {{ $labels.name }} on {{ $labels.instance }} hears no invalidations.'

  - name: shopcache-follow
    rules:
      - alert: ShopcacheFollowerBehind
        expr: max by (job, name) (shopcache_follow_lag_seconds) > 30
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'The follower {{ $labels.name }} of {{ $labels.job }} is {{ $value | humanizeDuration }} behind, so caches may serve old values.'
      - alert: ShopcacheFollowerIdle
        expr: max by (job, name) (shopcache_follow_working) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'No instance of the follower {{ $labels.name }} of {{ $labels.job }} is reading the changes.'
      - alert: ShopcacheFollowerMisconfigured
        expr: max by (job, name) (shopcache_follow_misconfigured) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'The database lacks something that the follower {{ $labels.name }} of {{ $labels.job }} needs.'
      - alert: ShopcacheFollowerHoldsWAL
        expr: max by (job, name) (shopcache_follow_retained_bytes) > 1e9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'PostgreSQL keeps {{ $value | humanize1024 }}B of WAL for the follower {{ $labels.name }} of {{ $labels.job }}.'

  - name: shopcache-bloom
    rules:
      - alert: ShopcacheFilterNotReady
        expr: shopcache_bloom_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Filter {{ $labels.name }} on {{ $labels.instance }} lets every key through.'
      - alert: ShopcacheFilterOverCapacity
        expr: max by (job, name) (shopcache_bloom_fill) > 0.6
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Filter {{ $labels.name }} has {{ $value | humanizePercentage }} of its bits set.'
      - alert: ShopcacheFilterAddsPending
        expr: shopcache_bloom_pending_adds > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} cannot deliver adds to filter {{ $labels.name }}, so others may hide new rows.'

  - name: shopcache-hotkey
    rules:
      - alert: ShopcacheHotKeysNotShared
        expr: |
          shopcache_hotkey_shared == 0
          and rate(shopcache_hotkey_redis_errors_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Detector {{ $labels.name }} on {{ $labels.instance }} counts only its own hits.'

  - name: shopcache-lock
    rules:
      - alert: ShopcacheLocksLost
        expr: sum by (job, name) (increase(shopcache_lock_lost_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: 'Locks of {{ $labels.name }} ended before their release.'

  - name: shopcache-stock
    rules:
      - alert: ShopcacheOrderOutcomesUnknown
        expr: sum by (job, name) (increase(shopcache_stock_orders_total{outcome="unknown"}[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: 'Orders of store {{ $labels.name }} ended with an unknown outcome.'
      - alert: ShopcacheOrdersFailing
        expr: |
          sum by (job, name) (rate(shopcache_stock_orders_total{outcome="failed"}[5m]))
            / sum by (job, name) (rate(shopcache_stock_orders_total[5m])) > 0.01
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value | humanizePercentage }} of the orders of store {{ $labels.name }} fail.'
      - alert: ShopcacheOrdersSlow
        expr: histogram_quantile(0.99, sum by (job, name, le) (rate(shopcache_stock_order_duration_seconds_bucket[5m]))) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'One in a hundred orders of store {{ $labels.name }} takes over {{ $value | humanizeDuration }}.'
      - alert: ShopcacheJournalBacklog
        expr: max by (job, name) (shopcache_stock_backlog) > 10000
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'Store {{ $labels.name }} has {{ $value | humanize }} events that a consumer has yet to get.'
      - alert: ShopcacheJournalStalled
        expr: |
          max by (job, name) (shopcache_stock_backlog) > 0
          and sum by (job, name) (rate(shopcache_stock_events_total[5m])) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'Events of store {{ $labels.name }} are waiting, and none is being relayed.'
      - alert: ShopcacheDeadLetters
        expr: sum by (job, name) (increase(shopcache_stock_events_total{result="dead_letter"}[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: 'Events of store {{ $labels.name }} were set aside, and the database lacks them.'
      - alert: ShopcacheShardsLost
        expr: max by (job, name) (shopcache_stock_lost_shards) > 0
        labels: {severity: critical}
        annotations:
          summary: 'Redis has lost {{ $value | humanize }} shards of store {{ $labels.name }}.'
      - alert: ShopcacheStockDiffers
        expr: max by (job, name) (shopcache_stock_differences) > 0
        labels: {severity: critical}
        annotations:
          summary: 'Redis and the database disagree on {{ $value | humanize }} SKUs of store {{ $labels.name }}.'

  - name: shopcache-ledger
    rules:
      - alert: ShopcacheLedgerBehind
        expr: max by (job, name) (shopcache_ledger_lag) > 1000
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value | humanize }} events of store {{ $labels.name }} are not yet in the database.'
      - alert: ShopcacheLedgerDeadLetters
        expr: max by (job, name) (shopcache_ledger_dead_letters) > 0
        labels: {severity: critical}
        annotations:
          summary: '{{ $value | humanize }} events of store {{ $labels.name }} wait to be replayed.'
      - alert: ShopcacheLedgerDiffers
        expr: max by (job, name) (shopcache_ledger_differences) > 0
        labels: {severity: critical}
        annotations:
          summary: 'Redis and the books disagree on {{ $value | humanize }} SKUs of store {{ $labels.name }}.'

  - name: shopcache-gate
    rules:
      - alert: ShopcacheLimiterAlone
        expr: sum by (job, name) (rate(shopcache_limiter_alone_total[2m])) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: 'Limiter {{ $labels.name }} is doing without Redis, so each instance counts calls for itself.'
      - alert: ShopcacheRoomFailing
        expr: |
          sum by (job, name) (rate(shopcache_room_asks_total{answer="failed"}[5m]))
            / sum by (job, name) (rate(shopcache_room_asks_total[5m])) > 0.01
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'Room {{ $labels.name }} fails {{ $value | humanizePercentage }} of its visitors'' calls.'
      - alert: ShopcacheRoomFull
        expr: sum by (job, name) (increase(shopcache_room_asks_total{answer="full"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: 'Room {{ $labels.name }} turns visitors away at MaxWaiting.'

  - name: shopcache-cart
    rules:
      - alert: ShopcacheCartsUnsaved
        expr: |
          max by (job, name) (shopcache_cart_backlog) > 0
          and sum by (job, name) (rate(shopcache_cart_save_errors_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value | humanize }} carts of store {{ $labels.name }} wait, and saves fail.'
      - alert: ShopcacheCartBacklog
        expr: max by (job, name) (shopcache_cart_backlog) > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanize }} carts of store {{ $labels.name }} wait to be saved.'

  # Packages may share a Name, so these rules label each series with its package.
  - name: shopcache-redis
    rules:
      - alert: ShopcacheWritesLost
        expr: |
          sum by (job, package, name) (
            label_replace(increase(shopcache_cache_lost_writes_total[10m]), "package", "cache", "", "")
            or label_replace(increase(shopcache_bloom_lost_writes_total[10m]), "package", "bloom", "", "")
            or label_replace(increase(shopcache_lock_lost_writes_total[10m]), "package", "lock", "", "")
            or label_replace(increase(shopcache_stock_lost_writes_total[10m]), "package", "stock", "", "")
            or label_replace(increase(shopcache_cart_lost_writes_total[10m]), "package", "cart", "", "")
            or label_replace(increase(shopcache_limiter_lost_writes_total[10m]), "package", "limiter", "", "")
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: 'Redis lost writes of {{ $labels.package }} {{ $labels.name }} that it had confirmed.'
      - alert: ShopcacheReplicaStalled
        expr: |
          sum by (job, package, name) (
            label_replace(increase(shopcache_cache_replica_timeouts_total[2m]), "package", "cache", "", "")
            or label_replace(increase(shopcache_bloom_replica_timeouts_total[2m]), "package", "bloom", "", "")
            or label_replace(increase(shopcache_lock_replica_timeouts_total[2m]), "package", "lock", "", "")
            or label_replace(increase(shopcache_stock_replica_timeouts_total[2m]), "package", "stock", "", "")
            or label_replace(increase(shopcache_cart_replica_timeouts_total[2m]), "package", "cart", "", "")
            or label_replace(increase(shopcache_limiter_replica_timeouts_total[2m]), "package", "limiter", "", "")
          ) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: 'Writes of {{ $labels.package }} {{ $labels.name }} keep failing to reach a replica in time.'
