from wilsonzoo.cli.main import main

main()
