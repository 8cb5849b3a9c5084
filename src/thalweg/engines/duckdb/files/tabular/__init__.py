"""CSV files and workbooks, where people mix titles, totals and blank rows with the data."""
