"""`zsmith eval`: scoring an agent on cases."""
