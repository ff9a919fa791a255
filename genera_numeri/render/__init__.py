"""Tables, figures and documents, each escaped for its target."""
