"""The routes' handlers. `app.py` has the table of paths."""
