# docs/operations.md says what each alert means and what to do. The scrape job must be named "reelrank".
groups:
  - name: reelrank
    rules:
      - alert: ReelrankDown
        expr: up{job="reelrank"} == 0 or absent(up{job="reelrank"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A replica cannot be scraped, or there is none.

      - alert: ReelrankStoreDown
        expr: reelrank_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The store is down, read-only or refilling, so writes fail or replies are degraded.

      - alert: ReelrankLostWrites
        expr: max(reelrank_lost_writes) > 0
        labels: {severity: critical}
        annotations:
          summary: Redis lost acknowledged writes that no worker could send again.

      - alert: ReelrankServerErrors
        expr: >-
          sum(rate(reelrank_requests_total{status=~"5.."}[5m]))
          / sum(rate(reelrank_requests_total{route!~"/healthz|/readyz|/metrics"}[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests get a 5xx.

      - alert: ReelrankDegradedReplies
        expr: >-
          sum(rate(reelrank_degraded_total[5m]))
          / sum(rate(reelrank_stage_seconds_count{stage="score"}[5m])) > 0.02
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 2% of replies are degraded.

      - alert: ReelrankSlowReplies
        expr: >-
          histogram_quantile(0.99,
          sum by (route, le) (rate(reelrank_request_seconds_bucket{route=~"/predict|/rank"}[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The 99th percentile of a scoring route is above 100 ms.

      - alert: ReelrankModelError
        expr: reelrank_model_error == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica cannot follow the registry. GET /model names the cause.

      - alert: ReelrankModelStale
        expr: max(reelrank_model_age_seconds) > 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The active version's data is over a week old.

      - alert: ReelrankRetrainingStuck
        expr: max(reelrank_retrain_needs_attention) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The last retraining run failed, was rejected or is held. `reelrank models history` says why.

      - alert: ReelrankEventBacklog
        expr: max(reelrank_event_backlog) > 1e6
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a million log entries exist only in the store.

      - alert: ReelrankUnknownValues
        expr: >-
          sum by (feature) (rate(reelrank_unknown_total[30m]))
          / scalar(sum(rate(reelrank_scored_total[30m]))) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The model has not seen most values of a feature.

      - alert: ReelrankScoreShift
        expr: >-
          abs(
          sum by (route) (rate(reelrank_probability_sum[1h]))
          / sum by (route) (rate(reelrank_probability_count[1h]))
          - sum by (route) (rate(reelrank_probability_sum[1h] offset 1d))
          / sum by (route) (rate(reelrank_probability_count[1h] offset 1d))
          ) > 0.15
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The mean probability is over 0.15 away from yesterday's.
