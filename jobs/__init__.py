"""The queue, which stores jobs and delivers them through channels. It knows nothing of email or HTTP.

`intake` accepts jobs, `actions` and `pauses` control them, and `search` finds them. A channel implements `channels` and
returns `outcomes`. `listeners` and `chores` are the hooks for other apps. `engine` is the inside of a worker.
"""
