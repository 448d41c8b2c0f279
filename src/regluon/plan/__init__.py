"""Schedules and memory plans."""
