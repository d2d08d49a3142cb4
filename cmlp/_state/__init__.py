"""What can be read from a network, and assigned to it."""
