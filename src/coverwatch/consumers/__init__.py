"""The Kafka loops that drive the engine."""
