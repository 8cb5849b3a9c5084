"""What every engine that speaks SQL shares: allow-lists, dialects and the one SQL writer."""
