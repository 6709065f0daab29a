"""Lets ``python -m coverwatch`` stand in for the ``coverwatch`` command."""

from coverwatch.cli.main import main

if __name__ == "__main__":
    main()
