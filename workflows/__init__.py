"""Workflows: a trigger makes one run for each person, and a run walks the steps, making ordinary jobs."""
