"""Each public form, lowered onto data: its reference computation, and the faster ones it offers."""
