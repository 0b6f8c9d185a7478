"""Keeps a tenant's layouts, templates, topics, event types and workflows as files."""
