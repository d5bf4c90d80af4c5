"""The proactive memory pass: rules that cost nothing, and a model that keeps a bank."""
