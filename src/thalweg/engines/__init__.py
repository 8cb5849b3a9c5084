"""The engines: an interface, the SQL machinery that most share, and one folder for each."""
