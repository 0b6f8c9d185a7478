"""Campaigns from a file: `reading` checks its `rows`, `queuing` makes the jobs, and `reputation` may pause them."""
