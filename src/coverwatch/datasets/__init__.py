"""Files to stays."""
