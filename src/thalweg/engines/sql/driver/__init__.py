"""What every driver builds on: the connection pool, and decoding values into Arrow."""
