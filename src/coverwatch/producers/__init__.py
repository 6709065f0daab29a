"""What writes to Coverwatch's input topics."""
