"""How each kind of statistic states its null hypothesis. `choosing.py` has the table of them."""
