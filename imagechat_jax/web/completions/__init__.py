"""The chat-completions API, as the `openai` client expects it."""
