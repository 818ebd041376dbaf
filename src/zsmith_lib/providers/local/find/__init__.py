"""Finding the libraries and the models that this machine has."""
