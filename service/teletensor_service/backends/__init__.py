"""The devices. A kernel describes its launches to a `Builder`, and a `Backend` runs them."""
