"""One kind of stage to a module."""
