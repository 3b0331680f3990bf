"""Work on history: reading its files, and `init`, `backtest`, `study`, `train` and `identify`."""
