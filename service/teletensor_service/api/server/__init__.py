"""The listening socket, its connections, and the server's chores."""
