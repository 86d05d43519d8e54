"""Symbol resolution, the checks, and the two merge engines. `link.py` is the way in."""
