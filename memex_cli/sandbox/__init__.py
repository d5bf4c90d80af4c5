"""Where commands run: confined if the system allows it, and never outliving memex."""
