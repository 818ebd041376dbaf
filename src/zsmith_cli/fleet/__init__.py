"""Background sessions that you and other agents can steer."""
