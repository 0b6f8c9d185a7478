"""The webhook channel.

`channel` connects it to the queue, `sending` makes a request, `signing` signs it, and `excerpts` masks the reply.
`endpoints` holds the URLs that tenants register, and the events that are published to them.
"""
