"""What outlives a request: sessions' tensors in memory, and weight sets on disk."""
