"""The chat. It shows the events that any other reader of the log would."""
