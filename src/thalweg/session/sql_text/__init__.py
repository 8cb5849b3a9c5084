"""SQL as the user typed it: its tokens, its secrets, and the position of an error."""
