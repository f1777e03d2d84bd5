# Scrape mastbot as job="mastbot". Route these to a pager, not to mastbot.
groups:
  - name: mastbot
    rules:
      - alert: MastbotDown
        expr: absent(up{job="mastbot"} == 1)
        for: 3m
        labels: {severity: page}
        annotations: {summary: "No mastbot replica is up, so nothing can be approved."}
      - alert: MastbotStoreNotReady
        expr: max(mastbot_store_ready) == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "Redis or its replicas do not confirm commits, so nothing can be approved."}
      - alert: MastbotOutcomeUnknown
        expr: sum(increase(mastbot_outcomes_total{outcome="unknown"}[15m])) > 0
        labels: {severity: page}
        annotations: {summary: "A call may or may not have run. Check by hand and record it on the card."}
      - alert: MastbotSlackUndelivered
        expr: max(min_over_time(mastbot_slack_undelivered[10m])) > 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Cards or replies are not reaching Slack. Run mastbot check."}
      - alert: MastbotSlackDown
        expr: max(mastbot_slack_up) == 0
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Slack refuses the bot's token or cannot reach it. Decide with mastbot approvals approve meanwhile."}
      - alert: MastbotServerDown
        expr: max by (server) (mastbot_mcp_server_up) == 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "An MCP server does not answer, so its calls wait or lapse."}
      - alert: MastbotQueueLag
        expr: max(mastbot_queue_lag_seconds) > 60
        for: 5m
        labels: {severity: page}
        annotations: {summary: "Approved calls and messages are waiting for a worker."}
      - alert: MastbotStoreFillingUp
        expr: max(mastbot_store_full_ratio) > 0.8
        for: 1m
        labels: {severity: page}
        annotations: {summary: "Redis is over 80% full. At 90%, new calls are refused. Raise its maxmemory, or export and trim the audit log."}
      - alert: MastbotServerSaturated
        expr: max by (server) (mastbot_mcp_calls_running) >= 64
        for: 2m
        labels: {severity: ticket}
        annotations: {summary: "An MCP server is slow to answer, so further approved calls to it wait."}
      - alert: MastbotJobFailing
        expr: max(mastbot_jobs_failing) > 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "A conversation, timer or delivery keeps failing. The log names it, under job failed."}
      - alert: MastbotRequestUnanswered
        expr: max(mastbot_oldest_pending_seconds) > 3600
        labels: {severity: ticket}
        annotations: {summary: "A card has waited for over an hour."}
