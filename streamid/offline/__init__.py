"""History files: reading, backtesting and replaying them."""
