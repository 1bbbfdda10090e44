"""The phases of the published flow, one module each."""
