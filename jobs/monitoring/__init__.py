"""What the queue reports about itself.

`backlog`, `waiting` and `health` describe the present. `counters` and `samples` keep history for charts and metrics.
"""
