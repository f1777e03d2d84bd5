# For the filesystem server: changes in one folder only, with the changed lines on the card.
agent: {model: gemini-3.8-flash}
approvers: {ana: U0ANA00001, ben: U0BEN00002, cy: U0CY000003}
policy:
  channel: C0APPROVE01
  read_only: [read_text_file, {tools: [edit_file], when: "args.dryRun"}]
  deny:
    - tools: [write_file, edit_file, create_directory]
      when: "!cleanPath(args.path).startsWith('/srv/drafts/')"
      reason: Only drafts may change.
    - tools: [move_file]
      when: "![args.source, args.destination].all(p, cleanPath(p).startsWith('/srv/drafts/'))"
      reason: Only drafts may change.
  rules:
    - tools: [write_file]
      preview:
        tool: read_text_file
        args: "{'path': args.path}"
        absent: ENOENT
        diff: {from: result.content, to: args.content}
        pin: result.content
