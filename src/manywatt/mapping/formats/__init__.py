"""Design files, mapping tables and exports."""
