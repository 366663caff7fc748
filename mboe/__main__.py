from mboe.cli import main

main()
