"""Detectors and incidents."""
