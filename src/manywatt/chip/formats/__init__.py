"""Chip files, die tables, and importers for device trees, power tables and TGFF."""
