"""Runs requests on the native pool. Every decode, single or batched, goes through here."""
