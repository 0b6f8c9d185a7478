"""Reads and changes a tenant's layouts, templates, topics, event types and workflows as one set."""
