"""The Conformal Memory Attention (CMA) network, its training and its consolidation."""
