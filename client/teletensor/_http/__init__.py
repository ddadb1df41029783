"""HTTP requests to one server, blocking or async."""
