"""What chapter 12 and the benchmarks share: a clock, the workloads, and the stored results.

They are inside the package so that the chapter also runs outside the checkout.
"""
