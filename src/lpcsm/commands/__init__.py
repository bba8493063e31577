"""The subcommands of `lpcsm`, each imported only when it runs."""
