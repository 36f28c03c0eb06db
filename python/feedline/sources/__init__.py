"""The datasets that feedline offers, and in `protocol`, what a pipeline asks of any."""
