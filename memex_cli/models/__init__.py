"""One adapter for each way of calling a model. Each loads its library only when it is chosen."""
