"""The SQLite database under `state_dir`."""
