"""Tables that list samples."""
