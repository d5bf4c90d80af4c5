from memex_cli.cli.app import main

main()
