"""The ways to fit a model. Each recipe is a function from a `Job` to what was `Fitted`."""
