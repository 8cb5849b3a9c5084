"""What SQLite may be sent, and how that is written."""
