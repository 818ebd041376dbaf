"""Tools that drive Chrome or Chromium."""
