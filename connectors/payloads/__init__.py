"""Kafka message formats, one module each."""
