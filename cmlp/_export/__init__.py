"""Writes a network for programs that do without cmlp. Each format reads one `Snapshot`."""
