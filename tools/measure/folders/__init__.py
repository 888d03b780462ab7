"""The part of `tools/dev check-generation` that compiles whole folders, as users do."""
