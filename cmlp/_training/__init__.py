"""What runs once an epoch or less often. Each pass over the data runs in C."""
