# Two people for production, and one for staging.
agent: {model: gemini-3.8-flash}
approvers: {ana: U0ANA00001, ben: U0BEN00002, cy: U0CY000003}
groups:
  sre: [ana, ben, cy]
policy:
  channel: C0APPROVE01
  read_only: [get_pods, get_logs]   # by name, since get_* would also free get_or_create_user
  require: {sre: 2}
  requester_may_approve: false
  rules:
    # Only for tools that act within their namespace. Another, such as promote, could reach production from there.
    - tools: [scale, restart]
      when: args.?namespace.orValue('') == 'staging'
      require: {sre: 1}
      requester_may_approve: true
