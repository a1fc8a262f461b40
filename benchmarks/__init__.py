"""What produces every published timing. book/benchmarks.md gives the method and the results."""
