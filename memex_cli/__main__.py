"""Where the command starts, so that an interruption is quiet even while the rest is loading."""

import sys


def main() -> None:
    if sys.argv[1:] == ["hook"]:  # Another agent waits for this one, so it goes without typer.
        from memex_cli.servers.hook.main import main as hook

        hook()
    try:
        from memex_cli.cli.hangup import hangup

        try:
            hangup.listen()
            from memex_cli import startup

            with startup.uncollected():
                startup.import_sqlite_utils()
                from memex_cli.cli import app

            app.main()
        finally:
            hangup.ignore()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
