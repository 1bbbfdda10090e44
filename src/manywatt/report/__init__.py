"""Matplotlib figures and self-contained HTML reports, with one module for each package."""
