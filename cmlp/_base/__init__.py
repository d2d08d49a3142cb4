"""Checks and conversions of what users pass in. Nothing here knows of networks."""
