"""Online learners on real streams: `python -m benchmarks.streams` prints Markdown."""
