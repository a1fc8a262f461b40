"""From a dataset to padded batches: which rows go together, and how they are joined."""
