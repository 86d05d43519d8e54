from irlink.cli import entry

entry()
