"""Real servers on loopback, for tests, benchmarks and trying the service out."""
