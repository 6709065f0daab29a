"""Coverwatch: a streaming conformal monitor for ICU data. Research software, not a medical device."""
