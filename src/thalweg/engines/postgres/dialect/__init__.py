"""What PostgreSQL may be sent, and how that is written."""
