"""The email channel.

`intake` makes a `message` of a request, `rendering` completes it, and `channel` hands it to one of the `adapters`.
`domains` verifies senders, and `platform` is NotifyKit's own mail.
"""
