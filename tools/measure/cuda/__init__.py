"""The comparison with other engines that runs on a machine with a GPU."""
