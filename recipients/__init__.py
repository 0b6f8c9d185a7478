"""Who receives, and who must not: subscribers, lists, topics, preferences, suppressions and erasure."""
