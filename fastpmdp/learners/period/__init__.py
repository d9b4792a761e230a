"""Finding an unknown period from the steps that were played. docs/reference/period-proof.md has the method."""
