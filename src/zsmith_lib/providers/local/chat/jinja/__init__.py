"""The part of Jinja that chat templates use, without access to Python objects."""
