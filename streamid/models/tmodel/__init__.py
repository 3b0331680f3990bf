"""T-models: kernel forecasts of outputs that depend on the inputs and on each other. Numbers cite the paper."""
