# A database owner and security together, with a backup at night.
agent: {model: gemini-3.8-flash}
approvers: {ana: U0ANA00001, ben: U0BEN00002, cy: U0CY000003}
groups:
  dba: [ana, ben]
  security: [ben, cy]
  oncall: [S0ONCALL01]
policy:
  channel: C0APPROVE01
  deny:
    - {tools: [run_sql], when: "args.sql.matches('(?i)drop\\\\s+database')", reason: Never.}
  rules:
    - name: database
      tools: [run_sql]
      channel: C0DATABASE1
      require: {dba: 1, security: 1}
      remind_after: 5m
      escalate: {after: 20m, to: oncall}
      expire_after: 1h
