"""Plain functions that more than one stage needs."""
