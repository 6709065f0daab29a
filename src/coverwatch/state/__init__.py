"""The store's contract, in memory and in Redis."""
