"""What stays in the context, and how the model gets back what left it."""
