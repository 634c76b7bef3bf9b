"""What each command does. Its flags are in `capkeeper.cli.declarations`."""
