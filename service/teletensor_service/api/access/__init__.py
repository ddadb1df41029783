"""Who may call: keys, origins and host names."""
