# People's own coding agents, through hooks: looking is free, tests run without a card, and a Friday's push needs two people.
approvers: {ana: U0ANA00001, ben: U0BEN00002, cy: U0CY000003}
groups:
  sre: [ana, ben, cy]
personal_tokens: {who: [sre]}
caller_tools: [Bash, Edit, Write, Read]
policy:
  channel: C0APPROVE01
  read_only:
    - Read
    - {tools: [Bash], when: "shell(args.command).all(c, c[0] in ['ls', 'pwd'])"}
  rules:
    - {name: tests, tools: [Bash], when: "args.command == 'make test'", on_mutation: apply}
    - name: friday
      tools: [Bash]
      # The word counts wherever it stands, and however it is quoted. A script or an alias that pushes is not seen.
      when: >-
        args.command.replace('"', '').replace("'", '').replace('\\\n', '').replace('\\', '').matches('\\bpush\\b')
        && now.getDayOfWeek('Europe/Paris') == 5
      require: {sre: 2}
