"""Running torch's recurrent layers over padded batches, and reading their states."""
