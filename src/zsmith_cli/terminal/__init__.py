"""An inline terminal interface: keys, a line editor, and a live area below the output."""
