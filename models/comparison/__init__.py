"""Training several networks or recipes on equal terms, and saying which differences are more than chance."""
