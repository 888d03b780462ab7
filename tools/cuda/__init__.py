"""The bundle for a machine with a GPU, and the comparison that runs there."""
