"""The trusted core: it replays evidence in rigorous arithmetic, and only its word is a verdict."""
