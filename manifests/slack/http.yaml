# The Slack app, for HTTP. Replace mastbot.example.com in all three places.
# Paste it at https://api.slack.com/apps, under Create New App, From a manifest.
_metadata:
  major_version: 1
display_information:
  name: mastbot
  description: Approve, edit or reject what an AI agent wants to change
  background_color: "#14243a"
features:
  bot_user:
    display_name: mastbot
    always_online: true
  app_home:
    home_tab_enabled: true
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  slash_commands:
    - command: /mastbot
      description: List the approvals that wait for you, or freeze them all
      usage_hint: "[help | freeze REASON | unfreeze | clear CALLER | connect | disconnect]"
      should_escape: true
      url: https://mastbot.example.com/slack/events
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - channels:history
      - channels:read
      - chat:write
      - commands
      - files:read
      - groups:history
      - groups:read
      - im:history
      - mpim:history
      - mpim:read
      - usergroups:read
      - users:read
settings:
  event_subscriptions:
    request_url: https://mastbot.example.com/slack/events
    bot_events:
      - app_home_opened
      - app_mention
      - message.im
  interactivity:
    is_enabled: true
    request_url: https://mastbot.example.com/slack/events
  socket_mode_enabled: false
  org_deploy_enabled: false
  token_rotation_enabled: false
