from streamid.cli import main

main()
