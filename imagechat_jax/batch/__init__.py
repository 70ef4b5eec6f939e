"""Many photos through `chat`, `ask` or `narrate`, from a folder or JSON Lines to JSON Lines."""
