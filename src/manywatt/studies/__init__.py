"""Workflows that combine several of the lower-level packages."""
