"""The bundled demo models, and the recipes that make every other model that the project uses."""
