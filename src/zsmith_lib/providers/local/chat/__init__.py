"""What a model reads and writes: chat templates, dialects of calls, and grammars."""
