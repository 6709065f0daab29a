"""Alerts to webhooks, read from the incidents in Redis."""
