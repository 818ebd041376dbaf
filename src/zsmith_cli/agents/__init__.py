"""An agent from the command line: `run`, `index`, and the options, tools and scripts it takes."""
