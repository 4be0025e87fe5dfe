"""The `qexec` command. Each subcommand is a thin call of the library, imported when it runs."""
