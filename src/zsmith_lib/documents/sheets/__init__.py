"""Sheets and CSV files as typed tables, and SQL over them."""
