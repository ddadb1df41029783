"""The subcommands of `teletensor` that need only the client. `_cli` gathers them."""
