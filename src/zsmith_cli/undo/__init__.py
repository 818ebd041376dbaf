"""Taking a turn of the coding agent back, and bringing it again."""
