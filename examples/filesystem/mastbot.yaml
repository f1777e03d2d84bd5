# An agent that edits the files in one folder, with a person approving each change.
#
#   npm install --global @modelcontextprotocol/server-filesystem
#   mkdir scratch
#   GEMINI_API_KEY=… mastbot demo --config examples/filesystem/mastbot.yaml
#
# For real Slack, replace the approvers' and the channel's IDs, and use `mastbot serve`.
agent:
  model: gemini-3.8-flash
  instruction: You keep the notes in the allowed folder tidy. Read a file before you change it.

mcp_servers:
  files:
    command: mcp-server-filesystem
    args: [scratch] # the only folder that the server may touch, from where mastbot runs

approvers:
  ana: U0ANA00001
  ben: U0BEN00002

policy:
  channel: C0APPROVE01
  read_only: ["read_*", "list_*", directory_tree, search_files, get_file_info]
  deny:
    - tools: [write_file, edit_file, create_directory]
      when: cleanPath(args.path).matches('(^|/)[.][^/.]')
      reason: Hidden files are off limits.
    - tools: [move_file]
      when: "[args.source, args.destination].exists(p, cleanPath(p).matches('(^|/)[.][^/.]'))"
      reason: Hidden files are off limits.
  rules:
    - name: write
      tools: [write_file]
      preview: # the card leads with the changed lines, and the call lapses if the file changes meanwhile
        tool: read_text_file
        args: "{'path': args.path}"
        absent: ENOENT
        diff: {from: result.content, to: args.content}
        pin: result.content
      postcheck:
        tool: read_text_file
        args: "{'path': args.path}"
        until: result.content == args.content
        within: 5s
      undo: # the card of a write that replaced a file gets an Undo button, which proposes to write back what it held
        tool: write_file
        args: "{'path': args.path, 'content': before.content}"
