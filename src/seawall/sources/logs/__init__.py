"""The log formats, each a declaration of its fields and a conversion to records."""
