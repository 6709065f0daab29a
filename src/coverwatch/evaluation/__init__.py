"""Replays and the run folders that they write."""
