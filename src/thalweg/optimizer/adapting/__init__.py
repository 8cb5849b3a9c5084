"""What the optimizer does for a query that is already running."""
