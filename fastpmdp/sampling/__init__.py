"""The random generator, and the samplers that kernels use."""
