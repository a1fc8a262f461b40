"""The chapters' exercises, one module per topic. Each is specified by a slow, obvious loop."""
