"""Stays to a timed stream of events."""
