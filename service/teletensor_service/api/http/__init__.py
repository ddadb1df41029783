"""Reading a request, and writing its reply."""
