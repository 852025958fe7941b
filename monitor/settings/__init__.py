"""What each command can be told. Every field is a flag, a variable and a TOML key."""
