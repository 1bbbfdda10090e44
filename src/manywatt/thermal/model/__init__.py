"""Packages, floorplans and grids, and the thermal networks built from them."""
