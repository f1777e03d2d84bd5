# Two people for production, and one for staging.
agent: {model: gemini-3.8-flash}
approvers: {ana: U0ANA00001, ben: U0BEN00002, cy: U0CY000003}
groups:
  sre: [ana, ben, cy]
policy:
  channel: C0APPROVE01
  read_only: ["get_*"]
  require: {sre: 2}
  requester_may_approve: false
  rules:
    - when: args.?namespace.orValue('') == 'staging'
      require: {sre: 1}
      requester_may_approve: true
