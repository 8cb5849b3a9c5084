"""What Spark may be sent, and how that is written."""
