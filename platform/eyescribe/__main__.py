from eyescribe.cli import main

main()
