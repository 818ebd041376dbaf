"""`zsmith pull`: fetching a model from Hugging Face."""
