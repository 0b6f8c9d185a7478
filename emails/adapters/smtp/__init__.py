"""Any SMTP server. `adapter` sends through a `pool` of `session`s, and `replies` says whose fault a refusal is."""
