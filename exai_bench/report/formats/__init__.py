"""One file per output format. All text is taken as text, and escaped here."""
