"""The chat channel: incoming webhooks at Slack, Discord and Teams."""
