"""The web page of `zsmith serve`, and the routes under /api that it uses."""
