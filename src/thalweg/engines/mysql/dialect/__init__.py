"""What MySQL may be sent, and how that is written."""
