"""cmlp's benchmarks. `python -m benchmarks --help`, from the repository root, lists them."""
