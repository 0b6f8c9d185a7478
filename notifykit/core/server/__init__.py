"""The HTTP server: uvicorn holds the connections on one event loop, and Django answers on a few threads."""
