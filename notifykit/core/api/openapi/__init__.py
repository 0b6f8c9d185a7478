"""The API's description. Views import `calls`; the rest, and drf-spectacular, load when the document is asked for."""
