"""Reading the fields of a table out of documents, each value with its evidence."""
