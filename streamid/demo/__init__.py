"""A simulated grinding mill, and a broker to run it through."""
