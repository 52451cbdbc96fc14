"""Search as pure functions of tensors. They see a step function, never a model."""
