"""`python -m pestwatch.cli`."""

from .main import main

if __name__ == "__main__":
    main()
