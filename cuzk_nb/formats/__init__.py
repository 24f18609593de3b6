"""Other tools' files. `docs/formats.md` says what is read and what is refused."""
