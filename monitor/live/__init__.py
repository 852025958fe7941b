"""The parts of the processes that follow a topic: `run`, and `encode --to-topic`."""
