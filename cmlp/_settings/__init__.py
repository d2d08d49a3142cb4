"""What a network is made from: its layers, optimizer, extensions and other settings."""
