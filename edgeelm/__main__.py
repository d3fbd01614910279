from edgeelm.cli import main

main(prog_name="edgeelm")
