"""The inspector's views of one step."""
