"""The containers that carry log records. Each turns bytes into a declaration's fields."""
