"""Storages, and the quotas that bound them."""
