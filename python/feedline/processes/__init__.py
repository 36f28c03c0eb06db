"""Forked worker processes, and the shared memory through which they talk to their parent."""
