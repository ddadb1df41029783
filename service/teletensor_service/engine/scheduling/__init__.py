"""Which request runs when, and on which thread."""
