"""Pipelines. `pipeline` is the public face; docs/architecture.md explains how the rest fits."""
