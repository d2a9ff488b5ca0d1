from episem.cli import main

main()
