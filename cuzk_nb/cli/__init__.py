"""The `cuzk-nb` command: its parser in `main`, and a module for each larger subcommand."""
