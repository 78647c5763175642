"""A plugin's form bound to data: how its values follow from a draw."""
