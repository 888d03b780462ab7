"""The format, type and static checks."""
