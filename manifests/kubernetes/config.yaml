# Replace this with your mastbot.yaml.
agent:
  model: gemini-3.8-flash
approvers:
  ana: U0ANA00001
policy:
  channel: C0APPROVE01
