"""Campaigns to a file or a list.

`reading` checks a file's `rows`, and `lists` a list's `members`. `screening` leaves out those who must not get it,
`queuing` makes the jobs, and `reputation` may pause them.
"""
