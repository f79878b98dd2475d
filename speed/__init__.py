"""The speed goals beside their measured figures. `docs/speed.md` gives the method."""
