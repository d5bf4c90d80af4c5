"""Where the command starts, so that Ctrl-C is quiet even while the rest is loading."""

import sys


def main() -> None:
    try:
        from memex_cli.cli import app

        app.main()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
