from truthprof.cli import main

main()
