"""Kafka: following topics, reading their past, and sending to one."""
