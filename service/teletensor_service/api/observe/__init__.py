"""What is recorded of each request, and the metrics and the log that show it."""
