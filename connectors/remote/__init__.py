"""The servers that records refer to: object stores, web servers and the schema registry."""
