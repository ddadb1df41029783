"""The server's commands, which the client's `teletensor` command finds by entry point."""
