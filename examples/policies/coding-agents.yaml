# People's own coding agents, through hooks. What stays on their machine makes no card. They approve their own pushes,
# production needs the SRE team, and nobody forces a push.
approvers: {ana: U0ANA00001, ben: U0BEN00002, cy: U0CY000003}
groups:
  sre: [ana, ben, cy]
personal_tokens: {who: [everyone]}
policy:
  channel: C0APPROVE01
  leave_to_agent:
    - when: call_effect in ['read', 'local']
  commands:
    local: [./dev test]
    outside: [./release.sh]
  deny:
    - tools: [Bash, run_shell_command]
      when: >-
        call_effect == 'outside'
        && commands(args.command).exists(c, c[0] == 'git' && 'push' in c && c.exists(w, w.matches('^(-[a-z]*f[a-z]*|--force|\\+.*)$')))
      reason: Use --force-with-lease.
  rules:
    # A context that is not known could be production, so this names the one that is not.
    - name: production
      tools: [Bash, run_shell_command]
      when: call_effect in ['unknown', 'outside'] && place.?kube_context.orValue('staging') != 'staging'
      require: {sre: 2}
    - name: friday
      tools: [Bash, run_shell_command]
      when: call_effect == 'outside' && now.getDayOfWeek('Europe/Paris') == 5
      require: {sre: 1}
    # The script reaches outside through git alone. Its card goes to the developer's own direct messages.
    - name: own-push
      tools: [Bash, run_shell_command]
      when: >-
        call_effect == 'outside'
        && commands(args.command).all(c, c[0] in ['git', 'cd', 'echo', 'tail'])
      require: {requester: 1}
