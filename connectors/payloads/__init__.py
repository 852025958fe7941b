"""Kafka message formats, one module each, and the reader that turns any of them into records."""
