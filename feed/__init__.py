"""The in-app feed: its channel, its items, and what a browser reads them with."""
