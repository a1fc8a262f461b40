"""The chapters' figures, one module per topic."""
