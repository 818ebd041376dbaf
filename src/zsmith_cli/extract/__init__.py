"""`zsmith extract`: a folder or a sheet becomes a table."""
