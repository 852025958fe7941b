"""Whether a drift matters: what it does to predictions and to accuracy."""
