"""What earlier runs showed. Like statistics, it affects only cost."""
