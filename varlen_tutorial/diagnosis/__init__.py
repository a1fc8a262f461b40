"""Finding out what is wrong: a checker for silent leaks, and an index of loud errors."""
