"""The search for schedules that repeat with a period. docs/models/periodic.md describes it."""
