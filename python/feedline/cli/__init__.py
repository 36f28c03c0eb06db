"""The `feedline` command. Each subcommand has `add_arguments`, `run` and `describe`."""
