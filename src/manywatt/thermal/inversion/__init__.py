"""Power from measured temperatures, and package calibration."""
