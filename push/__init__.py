"""The push channel, for phones and browsers."""
