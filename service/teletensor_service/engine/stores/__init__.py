"""What outlives a request: sessions in memory, and weight sets and models on disk."""
