"""Who receives, and who must not: suppressions, unsubscribing and erasure, for any channel."""
