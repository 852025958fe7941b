"""Kafka: following a topic, reading a time range of it, and sending to it."""
