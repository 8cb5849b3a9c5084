"""What every catalog builds on: tables, fields, their types and their samples."""
