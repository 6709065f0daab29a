"""Scores, calibrators and coverage metrics."""
